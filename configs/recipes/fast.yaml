# A faster optimiser for any model and task: add `--config recipes/fast.yaml` after the model's config.
recipe:
  optimizer: muon
  lr: 2e-3
  weight_decay: 0.05
  schedule: linear
  warmup_steps: 100
trainer:
  gradient_clip_val: 1.0
