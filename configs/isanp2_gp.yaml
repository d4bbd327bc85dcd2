include: [tasks/gp.yaml, models/isanp2.yaml]
