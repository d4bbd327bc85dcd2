# LocalISANP on images, whose coordinates lie in [-1, 1].
model:
  class_path: LocalISANP
  num_latents: 48
  input_range: [-1, 1]
