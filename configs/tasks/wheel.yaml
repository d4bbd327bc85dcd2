# Predicting the wheel bandit's rewards. `np-lightning bandit` then plays it.
data: WheelDataModule
full_steps: 100000
trainer:
  val_check_interval: 2500
# All but the pooling models train with half of the context's rewards replaced by noise.
defaults_for:
  NeuralProcess: &hidden {data.hide_probability: 0.5}
  TransformerProcess: &small {<<: *hidden, include: [sizes/wheel_transformer.yaml]}
  QueryStackProcess: *small
  ISANP: &decayed {<<: *small, recipe.weight_decay: 5e-5}
  ISANP2: *decayed
  TNPND: {<<: *small, model.covariance: low_rank, model.loss_per_target: true}
  ConditionalProcess: {}
  LatentProcess: {model.train_samples: 1}
