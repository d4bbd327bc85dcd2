include: [tasks/gp.yaml]
model: BANP
