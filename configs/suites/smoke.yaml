# Every table and figure, through the same code, on tiny generated data. The scores mean nothing.
stand_ins: true

tasks:
  gp: &tiny {trainer.max_steps: 2, data.batch_size: 2, eval_batches: 1, model.width: 16}
  gp2d: {<<: *tiny, optional: true}  # its search needs BoTorch
  emnist: *tiny
  celeba64: {<<: *tiny, data.show_faces: true}  # generated ones
  wheel: *tiny

models:
  cnp: {tasks: [gp, celeba64]}
  tnpa: {tasks: [gp], model.num_layers: 2}
  tnpd: {skip: [gp2d], model.num_layers: 2}
  isanp: {model.num_layers: 2}
  local_isanp: {config: local_isanp_TASK.yaml, skip: [gp2d], model.num_layers: 2}

ablation: {models: [isanp], latents: [8, 16], tasks: [gp]}
bandit: {runs: 2, steps: 10}
bo: {functions: 2, runs: 2, steps: 3, repeats: true}
diagnose: {tasks: [gp], skip: [cnp, isanp, local_isanp], batches: 1, shifts: [0, 2], widths: [1, 2], context_sizes: [4, 8]}
scaling: {context_sizes: [16, 32, 64], skip: [tnpa]}
