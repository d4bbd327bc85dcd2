include: [celeba32.yaml]
data:
  size: 64
  max_points: 800
