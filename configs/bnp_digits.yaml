include: [tasks/digits.yaml, sizes/emnist_pooling.yaml]
model: BNP
