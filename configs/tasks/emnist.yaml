# Image completion on EMNIST: 200 epochs of the 24,000 training digits.
data: EMNISTDataModule
full_steps: 48000
trainer:
  val_check_interval: 500
