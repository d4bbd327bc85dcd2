# The transformer models train with half of the context's rewards replaced by noise.
include: [wheel.yaml]
data:
  hide_probability: 0.5
