include: [tasks/gp.yaml]
model: IPNP
