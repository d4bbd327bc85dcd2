# A faster optimiser for any model and task: add `--config recipes/fast.yaml` after the model's config.
include: [muon.yaml]
recipe:
  lr: 3e-3
  muon_momentum: 0.9
  others_lr_factor: 3
