# Figure 9a in short runs: the score against the number of latents, under our fast recipe.
tasks:
  gp: {include: [recipes/fast_gp.yaml], trainer.max_steps: 2000, eval_batches: 300}
models:
  tnpd: {}
ablation:
  models: [lbanp, isanp, isanp2]
  latents: [8, 32, 128]
