include: [tasks/gp.yaml]
model: LBANP
