# Trains the shipped weights `gp-1d`.
include: [tasks/gp.yaml, sizes/local.yaml, recipes/fast_gp.yaml]
data:
  batch_size: 32
full_steps: 24000
trainer:
  val_check_interval: 1000
