include: [tasks/wheel_hidden.yaml, sizes/wheel_transformer.yaml]
model:
  class_path: TNPND
  covariance: low_rank
  loss_per_target: true
