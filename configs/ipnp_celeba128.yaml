include: [tasks/celeba128.yaml, sizes/celeba_pooling.yaml]
model: IPNP
