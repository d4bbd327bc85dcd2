# Related curves, or a network of sensors: pass --data.path, --data.task, --data.x and --data.y.
include: [tasks/table.yaml]
model: PooledNP
defaults_for:
  NeuralProcess: {model.num_latents: 16}
