include: [tasks/emnist.yaml, models/isanp2.yaml]
