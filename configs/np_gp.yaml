include: [tasks/gp.yaml]
model: NP
