include: [tasks/celeba128.yaml]
model: ISANP2
recompute: true
