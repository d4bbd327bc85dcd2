# 1-D regression on GP draws: trains on RBF, tests on RBF, Matérn 5/2 and periodic.
data: GPDataModule
full_steps: 100000
trainer:
  val_check_interval: 2500
