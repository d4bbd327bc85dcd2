include: [tasks/digits.yaml, sizes/emnist_transformer.yaml]
model: ISANP2
