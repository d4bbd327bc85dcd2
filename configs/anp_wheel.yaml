include: [tasks/wheel.yaml]
model:
  class_path: ANP
  train_samples: 1
