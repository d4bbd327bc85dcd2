# Trains the shipped weights `kernel`.
model: KernelNP
data: TablePriorDataModule
recipe:
  optimizer: muon
  lr: 3e-3
  weight_decay: 0.02
  schedule: linear
  warmup_steps: 50
full_steps: 5000
trainer:
  gradient_clip_val: 1.0
  val_check_interval: 1000
