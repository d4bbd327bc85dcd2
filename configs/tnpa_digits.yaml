include: [tasks/digits.yaml, sizes/emnist_transformer.yaml]
model:
  class_path: TNPA
  teacher_noise: 0.05
