include: [celeba32.yaml]
data:
  size: 128
  max_points: 1600
defaults_for:
  PseudoTokenProcess: {recompute: true}
