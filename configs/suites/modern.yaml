# The baselines and tasks of later work, for under three hours of one core.
# Every row trains for 2,000 steps of 16 tasks by our fast recipe, where the published ones had 102,400 or more.
tasks:
  eq: &smooth
    <<: &budget
      include: [recipes/fast.yaml]
      trainer.max_steps: 2000
      trainer.val_check_interval: 2000
      eval_batches: 256
    # These functions are smooth, so a coarse grid loses nothing and is several times as fast.
    defaults_for: {ConvCNP: {model.points_per_unit: 8, model.num_layers: 4}}
  matern: *smooth
  weakly_periodic: *smooth
  sawtooth: &jagged
    <<: *budget
    defaults_for: {ConvCNP: {model.points_per_unit: 32}}
  mixture: *jagged
  predator_prey:
    <<: *budget
    eval_batches: 32
    defaults_for: {ConvCNP: {model.points_per_unit: 50, model.num_layers: 6}}

models:
  # Beside the published cells.
  convcnp: {}
  convgnp: {}
  # What a shift costs each kind of transformer, on a smooth function and on one with jumps.
  tnpd: {tasks: &two [eq, sawtooth]}
  isanp: {tasks: [eq]}
  te_tnp: {tasks: *two}
  te_isanp: {tasks: *two}
  lattice_isanp: {tasks: *two, model.num_components: 1}
  # What the head gains, where the exact GP says how much there is to gain.
  tnpd-joint: {config: tnpd, <<: &head {tasks: [eq], model.likelihood: low_rank}}
  isanp-joint: {config: isanp, <<: *head}
  lattice_isanp-joint: {config: lattice_isanp, model.num_components: 1, <<: *head}
