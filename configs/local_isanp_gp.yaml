include: [tasks/gp.yaml, recipes/fast_gp.yaml]
model:
  class_path: LocalISANP
  num_layers: 4
data:
  batch_size: 32
full_steps: 20000
trainer:
  val_check_interval: 1000
