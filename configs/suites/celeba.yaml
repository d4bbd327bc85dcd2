# CelebA for 2,000 steps: the main models at 32 pixels, and LocalISANP at 64 and 128. Its records hold no faces.
tasks:
  celeba32: &budget
    include: [recipes/fast_images.yaml]
    data.batch_size: 16
    trainer.max_steps: 2000
    trainer.val_check_interval: 2000
    eval_batches: 260  # 20 passes over 200 test images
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
