# About two minutes of two cores, with no download and no compiler.
include: [local_isanp_gp.yaml]
model:
  num_layers: 3
data:
  batch_size: 16
trainer:
  max_steps: 1150
  val_check_interval: 575
