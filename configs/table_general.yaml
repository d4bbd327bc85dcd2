# As table.yaml, starting from the shipped weights: the better choice for a few hundred curves or fewer.
# It takes up to three inputs and one output.
include: [tasks/table.yaml]
model:
  class_path: LocalISANP
  num_latents: 16
init: general
data:
  batch_size: 16
recipe:
  lr: 3e-4
  warmup_steps: 20
full_steps: 400
trainer:
  val_check_interval: 25
