# Most pixels are exactly black, so without a floor the std would shrink without limit.
model:
  std_floor: 0.05
  std_transform: softplus
