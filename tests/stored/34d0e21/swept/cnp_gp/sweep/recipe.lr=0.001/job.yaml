data:
  class_path: GPDataModule
eval_batches: 1
full_steps: 100000
model:
  class_path: CNP
  init_args:
    width: 4
name: cnp_gp
recipe:
  lr: 0.001
seed_everything: 0
test: false
trainer:
  max_steps: 2
  val_check_interval: 2500
