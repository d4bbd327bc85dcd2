# Trains the shipped weights `photos`: pass --data.root. The grid's nodes are the pixels of a patch, and four more on each side.
include: [recipes/fast.yaml]
data: PatchDataModule
model:
  class_path: ConvCNP
  points_per_unit: 11.5
  margin: 0.347
  width: 48
  num_layers: 3
  kernel_size: 3
  std_floor: 0.005
  std_transform: softplus
recipe:
  others_lr_factor: 1
full_steps: 3500
trainer:
  val_check_interval: 500
