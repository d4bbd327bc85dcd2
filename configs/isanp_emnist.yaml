include: [tasks/emnist.yaml, sizes/emnist_transformer.yaml]
model: ISANP
