include: [celeba32.yaml]
data:
  size: 128
  max_points: 1600
