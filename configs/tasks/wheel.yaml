# Predicting the wheel bandit's rewards. `np-lightning bandit` then plays it.
data: WheelDataModule
full_steps: 100000
trainer:
  val_check_interval: 2500
