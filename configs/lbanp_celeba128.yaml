include: [tasks/celeba128.yaml]
model: LBANP
recompute: true
