include: [tasks/celeba32.yaml]
model: TNPD
