# Every row of the paper's tables under the full protocol, the cells that it left as dashes, and LocalISANP.
seeds: [0, 1, 2, 3, 4]

tasks:
  gp: {}
  emnist: {}
  celeba32: {}
  celeba64: {}
  celeba128: {}
  wheel: {}

# An entry trains configs/NAME_TASK.yaml, or CONFIG_TASK.yaml, with its other keys as settings.
models:
  cnp: {tasks: &regression [gp, emnist, digits, celeba32, celeba64]}
  canp: {tasks: *regression}
  np: {tasks: *regression}
  anp: {tasks: *regression}
  bnp: {tasks: *regression}
  banp: {tasks: *regression}
  ipnp: {tasks: *regression}
  tnpnd: {tasks: *regression}
  tnpa: {tasks: *regression}
  eqtnp: {tasks: *regression}
  tnpd: {tasks: [gp, emnist, digits, celeba32, celeba64, wheel]}
  lbanp: {}
  isanp: {}
  isanp2: {}
  lbanp-128: {config: lbanp, model.num_latents: 128}
  isanp-128: {config: isanp, model.num_latents: 128}
  isanp2-128: {config: isanp2, model.num_latents: 128}
  local_isanp: {}

ablation:
  models: [lbanp, isanp, isanp2]
  latents: [8, 16, 32, 64, 128, 256]
  tasks: [gp, celeba32]

# Flags of the commands of these names. `skip` leaves models out.
bandit: {}
bo: {repeats: true}
scaling:
  skip: [bnp, banp, ipnp, tnpnd, tnpa, eqtnp, lbanp-128, isanp-128, isanp2-128]
