# LatticeISANP on images, whose coordinates lie in [-1, 1].
model:
  class_path: LatticeISANP
  spacing: 0.29
  margin: 0.0
  reach: 1.2
  initial_scales: [0.1, 0.8]
