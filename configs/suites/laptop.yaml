# For two cores. Our fast recipes rank every model on GP draws and five on images, and teach one the wheel.
include: [suites/paper.yaml]
seeds: [0]

tasks:
  gp: {include: [recipes/fast_gp.yaml], data.batch_size: 16, trainer.max_steps: 2000, eval_batches: 100}
  emnist:
    include: [recipes/fast_images.yaml]
    data.batch_size: 16
    trainer.max_steps: 2000
    trainer.val_check_interval: 2000
    eval_batches: 150
    optional: true
  digits: {include: [recipes/fast_images.yaml], data.batch_size: 16, trainer.max_steps: 2000, instead_of: emnist}
  wheel: {include: [recipes/fast_wheel.yaml], trainer.max_steps: 5000, eval_batches: 10}
  celeba32: false
  celeba64: false
  celeba128: false

models:
  canp: {skip: &only_curves [emnist, digits, wheel]}
  np: {skip: *only_curves}
  anp: {skip: *only_curves}
  bnp: {skip: *only_curves}
  banp: {skip: *only_curves}
  ipnp: {skip: *only_curves}
  tnpnd: {skip: *only_curves}
  tnpa: {skip: *only_curves}
  eqtnp: {skip: *only_curves}
  lbanp: {skip: *only_curves}
  convcnp: {skip: *only_curves, config: convcnp_TASK.yaml}  # whose recipes and budgets those above replace
  lattice_isanp: {skip: *only_curves, config: lattice_isanp_TASK.yaml}
  stream_isanp: {skip: *only_curves, config: stream_isanp_TASK.yaml}
  tnpd: {skip: &not_the_wheel [wheel]}
  isanp2: {skip: *not_the_wheel}
  local_isanp: {skip: *not_the_wheel}
  lbanp-128: false
  isanp-128: false
  isanp2-128: false

ablation: false
bandit: {runs: 3}
bo:
  functions: 20
  steps: 50
  skip: [cnp, canp, np, anp, bnp, banp, ipnp, tnpnd, tnpa, eqtnp, lbanp, isanp2, convcnp, lattice_isanp, stream_isanp]
diagnose:
  tasks: [gp]
  batches: 20
  skip: [cnp, canp, np, anp, bnp, banp, ipnp, tnpnd, tnpa, eqtnp, lbanp, isanp2, stream_isanp]
scaling:
  context_sizes: [128, 256, 512, 1024, 2048, 4096]
