# Trains the shipped weights `photos`: pass --data.root.
include: [recipes/fast.yaml]
data:
  class_path: DamagedPatchDataModule
  batch_size: 8
model: GridConvCNP
recipe:
  others_lr_factor: 1
full_steps: 6800
trainer:
  val_check_interval: 1700
