# The paper's rows, far shortened, for two cores and no download. Digits stand in for CelebA.
include: [suites/paper.yaml]
seeds: [0]

tasks:
  gp: {trainer.max_steps: 400, eval_batches: 20}
  digits: {trainer.max_steps: 200, data.batch_size: 16, eval_batches: 10}
  emnist: {trainer.max_steps: 120, data.batch_size: 16, eval_batches: 10, data.download: false, optional: true}
  wheel: {trainer.max_steps: 400, eval_batches: 5}
  celeba32: false
  celeba64: false
  celeba128: false

ablation:
  tasks: [gp, digits]

bandit: {runs: 3, steps: 200}
bo: {functions: 5, steps: 20, samples: 10}
scaling:
  context_sizes: [128, 256, 512, 1024, 2048, 4096]
