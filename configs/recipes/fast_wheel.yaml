# The fast recipe on smaller training wheels, with which the paper's models learn the bandit in minutes.
include: [fast.yaml]
data:
  train_context: 128
full_steps: 10000
