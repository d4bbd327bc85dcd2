# LocalISANP as the benchmarks use it.
model:
  class_path: LocalISANP
  num_layers: 4
  query_layers: 2
  feedforward: 96
  gated: true
  num_components: 3
  initial_scales: [0.08, 0.6]
