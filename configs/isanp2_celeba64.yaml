include: [tasks/celeba64.yaml]
model: ISANP2
