include: [tasks/wheel.yaml]
model: CANP
