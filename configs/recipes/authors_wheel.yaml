# How the code behind the paper trains on the wheel: one batch of eight wheels, for the whole run.
data:
  fixed_batch: true
  train_deltas: [0.088, 0.132, 0.307, 0.490, 0.496, 0.634, 0.768, 0.896]
  train_targets: 562
  denoise_context: true
recipe:
  weight_decay: 5e-5
