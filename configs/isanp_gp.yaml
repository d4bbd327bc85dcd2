include: [tasks/gp.yaml, models/isanp.yaml]
