include: [tasks/wheel.yaml]
model: BNP
