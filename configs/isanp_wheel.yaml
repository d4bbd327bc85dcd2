include: [tasks/wheel_hidden.yaml, sizes/wheel_transformer.yaml]
model: ISANP
recipe:
  weight_decay: 5e-5
