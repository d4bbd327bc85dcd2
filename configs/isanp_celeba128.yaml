include: [tasks/celeba128.yaml]
model: ISANP
recompute: true
