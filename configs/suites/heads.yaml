# TNP-D and ISANP with the head that LocalISANP has, in short runs on GP draws.
tasks:
  gp: {include: [recipes/fast_gp.yaml], trainer.max_steps: 2500, eval_batches: 100}

models:
  tnpd-mixture: {config: tnpd, model.likelihood: mixture}
  isanp-mixture: {config: isanp, model.likelihood: mixture, model.num_latents: 32}
  local-mixture: {model: LocalISANP, include: [sizes/local.yaml]}
