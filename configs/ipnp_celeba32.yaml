include: [tasks/celeba32.yaml, sizes/celeba_pooling.yaml]
model: IPNP
