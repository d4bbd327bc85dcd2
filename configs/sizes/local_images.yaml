# LocalISANP on images, whose coordinates lie in [-1, 1].
include: [local.yaml]
model:
  num_latents: 48
  input_range: [-1, 1]
  initial_scales: [0.1, 0.8]
