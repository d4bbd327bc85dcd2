# Half of the context's rewards are replaced by noise, for the pooling models too.
include: [wheel.yaml]
data:
  hide_probability: 0.5
