include: [tasks/gp.yaml]
model: TNPND
