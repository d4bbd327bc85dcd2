tasks:
  gp: {trainer.max_steps: 2, eval_batches: 1}
models:
  cnp: {model.width: 4, sweep: {recipe.lr: [0.001, 0.01]}}
