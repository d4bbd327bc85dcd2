# CelebA at the budget of the suite `images`: the main models at 32 pixels, and LocalISANP at 64 and 128.
tasks:
  celeba32: &budget
    include: [recipes/fast_images.yaml]
    data.batch_size: 16
    trainer.max_steps: 4000
    trainer.val_check_interval: 4000
    eval_batches: 150
  celeba64: {<<: *budget, data.batch_size: 4}  # so that a step has as many pixels
  celeba128: {<<: *budget, data.batch_size: 2}

models:
  cnp: {tasks: &small [celeba32]}
  isanp: {tasks: *small}
  tnpd: {tasks: *small}
  local_isanp: {}
  lbanp: {tasks: *small}
  isanp2: {tasks: *small}
  lattice_isanp: {tasks: *small}
  stream_isanp: {tasks: *small}
  anp: {tasks: *small}
