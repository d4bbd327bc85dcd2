# Muon at cautious settings, for small data sets and for fine-tuning.
recipe:
  optimizer: muon
  lr: 2e-3
  weight_decay: 0.05
  schedule: linear
  warmup_steps: 100
trainer:
  gradient_clip_val: 1.0
