# What LocalISANP's architecture and the fast recipe each bring, in short runs on GP draws.
tasks:
  gp: {trainer.max_steps: 2000, eval_batches: 300, model.num_latents: 32}

models:
  isanp-paper: {config: isanp}
  isanp-fast: {config: isanp, include: [recipes/fast_gp.yaml]}
  local-paper: {model: {class_path: LocalISANP, num_components: 1}, include: [sizes/local.yaml]}
  local-fast: {model: {class_path: LocalISANP, num_components: 1}, include: [sizes/local.yaml, recipes/fast_gp.yaml]}
  local-fast-mixture: {model: LocalISANP, include: [sizes/local.yaml, recipes/fast_gp.yaml]}
