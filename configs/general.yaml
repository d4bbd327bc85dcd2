# Trains the shipped weights `general`.
include: [recipes/muon.yaml]
model:
  class_path: GeneralISANP
  num_latents: 48
  num_layers: 4
data: BroadPriorDataModule
full_steps: 12000
trainer:
  val_check_interval: 1000
