include: [tasks/emnist.yaml, sizes/emnist_pooling.yaml]
model: BANP
