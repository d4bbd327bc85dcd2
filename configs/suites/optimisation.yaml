# Bayesian optimisation in two and three dimensions, after short runs of our fast recipe.
tasks:
  gp2d: &short {include: [recipes/fast_gp.yaml], trainer.max_steps: 1200, eval_batches: 20}
  gp3d: *short

models:
  isanp: {}
  tnpd: {}
  local_isanp: {}

bo: {runs: 20, steps: 50}
