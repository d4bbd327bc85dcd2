include: [tasks/digits.yaml, sizes/emnist_transformer.yaml]
model: TNPD
