# Every model on EMNIST at one budget, and on the same 2,400 test images of each split.
tasks:
  emnist:
    include: [recipes/fast_images.yaml]
    data.batch_size: 16
    trainer.max_steps: 4000
    trainer.val_check_interval: 4000
    eval_batches: 150

models:
  cnp: {}
  isanp: {}
  tnpd: {}
  lbanp: {}
  isanp2: {}
  local_isanp: {config: local_isanp_TASK.yaml}
  np: {}
  canp: {}
  eqtnp: {}
  tnpa: {}
  ipnp: {}
  lattice_isanp: {config: lattice_isanp_TASK.yaml}
  stream_isanp: {}
  convcnp: {}
  anp: {}
  bnp: {}
  banp: {}
  tnpnd: {}
