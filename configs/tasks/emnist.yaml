# Image completion on EMNIST: 200 epochs of the 24,000 training digits.
data: EMNISTDataModule
full_steps: 48000
trainer:
  val_check_interval: 500
defaults_for:
  NeuralProcess: {include: [sizes/emnist_transformer.yaml]}
  TNPA: {include: [sizes/emnist_transformer.yaml], model.teacher_noise: 0.05}
  ConditionalProcess: {include: [sizes/emnist_pooling.yaml]}
