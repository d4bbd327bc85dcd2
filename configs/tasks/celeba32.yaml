# Image completion on CelebA: 200 epochs of partitions 0 and 1.
data: CelebADataModule
full_steps: 365400
trainer:
  val_check_interval: 2000
defaults_for:
  ConditionalProcess: {include: [sizes/celeba_pooling.yaml]}
