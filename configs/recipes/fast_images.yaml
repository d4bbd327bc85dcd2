# For any model on images: the aligned start, and one learning rate for all weights. Chosen on EMNIST's validation images.
include: [fast.yaml]
start: aligned
recipe:
  lr: 2e-3
  others_lr_factor: 1
