include: [tasks/celeba64.yaml]
model: TNPD
