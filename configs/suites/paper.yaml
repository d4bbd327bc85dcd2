# Every row of the paper's tables under the full protocol, the cells that it left as dashes, and LocalISANP.
seeds: [0, 1, 2, 3, 4]

# They run in this order, the cheapest table first.
tasks:
  wheel: {}
  gp: {}
  emnist: {}
  celeba32: {}
  celeba64: {}
  celeba128: {}

# An entry trains models/NAME.yaml, or CONFIG.yaml, on each task, with its other keys as settings.
models:
  cnp: {skip: &unpublished [celeba128, wheel]}
  canp: {skip: *unpublished}
  np: {skip: *unpublished}
  anp: {skip: *unpublished}
  bnp: {skip: *unpublished}
  banp: {skip: *unpublished}
  ipnp: {skip: *unpublished}
  tnpnd: {skip: *unpublished}
  tnpa: {skip: *unpublished}
  eqtnp: {skip: *unpublished}
  tnpd: {skip: [celeba128]}
  lbanp: {}
  isanp: {}
  isanp2: {}
  lbanp-128: {config: lbanp, model.num_latents: 128}
  isanp-128: {config: isanp, model.num_latents: 128}
  isanp2-128: {config: isanp2, model.num_latents: 128}
  local_isanp: {config: local_isanp_TASK.yaml}  # no model of the paper's: by its own, faster recipes

ablation:
  models: [lbanp, isanp, isanp2]
  latents: [8, 16, 32, 64, 128, 256]
  tasks: [gp, celeba32]

# Flags of the commands of these names. `skip` leaves models out.
bandit: {}
bo: {repeats: true}
scaling:
  skip: [bnp, banp, ipnp, tnpnd, tnpa, eqtnp, lbanp-128, isanp-128, isanp2-128]
