# Trains the shipped weights `gp-1d-joint`: `gp-1d` goes on with a head that predicts all targets together.
include: [tasks/gp.yaml, recipes/fast.yaml]
init: gp-1d
model:
  class_path: LocalISANP
  likelihood: low_rank(num_components=3)
data:
  train_targets: 24
recipe:
  lr: 1.5e-3
full_steps: 12000
trainer:
  val_check_interval: 2000
