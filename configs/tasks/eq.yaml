# Noisy draws of a GP with the EQ kernel, by the protocol of Huang et al. (2023), in range and shifted.
data: SyntheticDataModule
full_steps: 102400
trainer:
  val_check_interval: 2500
defaults_for:
  # The published floor of the variance, 1e-6, caps the score on a noiseless function.
  NeuralProcess: &floor {model.std_floor: 0.001}
  # The published sizes. These grids follow the context alone, so their margins must reach every target.
  ConvCNP: {<<: *floor, model.points_per_unit: 64, model.num_layers: 6, model.margin: 4}
  LatticeISANP: {<<: *floor, model.spacing: 0.2, model.margin: 2, model.reach: 3, model.initial_scales: [0.2, 2]}
