# The fast recipe, with less noise in the loss on GP draws.
include: [fast.yaml]
data:
  train_targets: 24
  exact_targets: true
