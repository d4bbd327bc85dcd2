include: [tasks/celeba64.yaml, sizes/celeba_pooling.yaml]
model: NP
