include: [tasks/emnist.yaml, sizes/lattice_images.yaml, sizes/emnist_transformer.yaml, recipes/fast.yaml]
data:
  batch_size: 32
full_steps: 10000
