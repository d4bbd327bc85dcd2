include: [tasks/wheel_hidden.yaml, sizes/wheel_transformer.yaml]
model: LBANP
