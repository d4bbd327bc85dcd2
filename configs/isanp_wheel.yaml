include: [tasks/wheel.yaml, models/isanp.yaml]
