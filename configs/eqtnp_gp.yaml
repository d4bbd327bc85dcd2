include: [tasks/gp.yaml]
model: EQTNP
