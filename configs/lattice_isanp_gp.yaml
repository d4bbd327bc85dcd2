# Trains the shipped weights `gp-1d-lattice`.
include: [tasks/gp.yaml, recipes/fast_gp.yaml]
model: LatticeISANP
data:
  batch_size: 32
full_steps: 16000
trainer:
  val_check_interval: 1000
