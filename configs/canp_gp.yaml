include: [tasks/gp.yaml]
model: CANP
