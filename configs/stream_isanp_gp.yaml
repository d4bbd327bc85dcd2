# Trains the shipped weights `gp-1d-stream`.
include: [tasks/gp.yaml, recipes/fast_gp.yaml]
model: StreamISANP
data:
  batch_size: 32
full_steps: 12000
trainer:
  val_check_interval: 2000
