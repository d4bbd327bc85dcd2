include: [tasks/celeba64.yaml, models/isanp.yaml]
