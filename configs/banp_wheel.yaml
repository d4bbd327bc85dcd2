include: [tasks/wheel.yaml]
model: BANP
