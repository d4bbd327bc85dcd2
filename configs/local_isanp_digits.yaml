include: [tasks/digits.yaml, sizes/local_images.yaml, sizes/emnist_transformer.yaml, recipes/fast.yaml]
