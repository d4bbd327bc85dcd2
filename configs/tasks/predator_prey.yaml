# Simulated predators and prey (Bruinsma et al., 2023). `--data.path FILE` adds tests on real hares and lynxes.
data: PredatorPreyDataModule
full_steps: 204800
trainer:
  val_check_interval: 2500
# A model's unit of time is 25 years, so ConvCNP has the published four nodes a year. Margins reach every forecast.
defaults_for:
  NeuralProcess: &floor {model.std_floor: 0.001}
  ConvCNP: {<<: *floor, model.points_per_unit: 100, model.num_layers: 7, model.margin: 3}
  LatticeISANP: {<<: *floor, model.spacing: 0.04, model.margin: 1, model.reach: 0.8, model.initial_scales: [0.03, 0.4]}
