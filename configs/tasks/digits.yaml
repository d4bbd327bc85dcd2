# Image completion on scikit-learn's 8 x 8 digits, which need no network: 200 epochs.
include: [emnist.yaml]
data: DigitsDataModule
full_steps: 1800
trainer:
  val_check_interval: 200
