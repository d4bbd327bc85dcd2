# Trains the shipped weights `emnist`: pass --init with the run of LocalISANP in the suite `images`.
include: [sizes/local_images.yaml, sizes/emnist_transformer.yaml, recipes/muon.yaml]
data: EMNISTHolesDataModule
full_steps: 1200
trainer:
  val_check_interval: 600
