include: [tasks/gp.yaml]
model: BNP
