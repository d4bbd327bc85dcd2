include: [tasks/digits.yaml, models/isanp.yaml]
