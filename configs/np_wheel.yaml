include: [tasks/wheel.yaml]
model:
  class_path: NP
  train_samples: 1
