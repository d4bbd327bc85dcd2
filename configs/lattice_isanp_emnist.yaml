include: [tasks/emnist.yaml, sizes/lattice_images.yaml, sizes/emnist_transformer.yaml, recipes/fast.yaml]
data:
  batch_size: 16
full_steps: 9000
trainer:
  val_check_interval: 1500
