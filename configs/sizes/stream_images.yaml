# StreamISANP on images, whose coordinates lie in [-1, 1]: a grid of 8 by 8.
model:
  class_path: StreamISANP
  num_latents: 64
  input_range: [-1, 1]
  initial_scales: [0.1, 0.8]
