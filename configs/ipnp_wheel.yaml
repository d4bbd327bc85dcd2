include: [tasks/wheel.yaml]
model: IPNP
