# The transformer models on the wheel.
model:
  width: 16
  feedforward: 64
  num_heads: 1
  num_layers: 4
  embedding_depth: 3
