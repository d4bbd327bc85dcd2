# LocalISANP on the wheel.
include: [local.yaml]
model:
  num_latents: 8
  num_layers: 2
  input_range: [-1, 1]
  initial_scales: [0.5, 2]
  width: 32
  feedforward: 64
  num_heads: 2
  compress_outputs: true
  num_components: 1  # the policy reads the std, which a mixture's likelihood hardly trains
