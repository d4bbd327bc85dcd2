include: [tasks/emnist.yaml, models/isanp.yaml]
