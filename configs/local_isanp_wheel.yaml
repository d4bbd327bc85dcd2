# Trains on histories like those that a bandit meets: any length, one reward in five, the rest NaN.
include: [tasks/wheel.yaml, recipes/fast.yaml]
model:
  class_path: LocalISANP
  input_range: [-1, 1]
  width: 32
  feedforward: 64
  num_heads: 2
data: WheelHistoryDataModule
full_steps: 20000
