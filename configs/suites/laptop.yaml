# An hour on two cores, with no download. Our fast recipes rank the models on GP draws, and teach one the wheel.
# The image tasks, where digits stand in for CelebA, and Bayesian optimisation only check that the code runs.
include: [suites/paper.yaml]
seeds: [0]

tasks:
  gp: {include: [recipes/fast_gp.yaml], trainer.max_steps: 2000, eval_batches: 100}
  digits: {trainer.max_steps: 100, data.batch_size: 16, eval_batches: 10}
  emnist: {trainer.max_steps: 60, data.batch_size: 16, eval_batches: 10, data.download: false, optional: true}
  wheel: {include: [recipes/fast_wheel.yaml], trainer.max_steps: 5000, eval_batches: 10}
  celeba32: false
  celeba64: false
  celeba128: false

models:
  tnpd: {skip: &not_the_wheel [wheel]}
  lbanp: {skip: *not_the_wheel}
  isanp2: {skip: *not_the_wheel}
  lbanp-128: {skip: *not_the_wheel}
  isanp-128: {skip: *not_the_wheel}
  isanp2-128: {skip: *not_the_wheel}
  local_isanp: {skip: *not_the_wheel}

ablation:
  latents: [8, 32, 128]
  tasks: [gp]

bandit: {runs: 3}
bo: {functions: 5, steps: 20, samples: 10}
scaling:
  context_sizes: [128, 256, 512, 1024, 2048, 4096]
