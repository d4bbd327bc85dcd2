# Related curves, or a network of sensors: pass --data.path, --data.task, --data.x and --data.y.
data: TableDataModule
keep_best: true
trainer:
  val_check_interval: 100
defaults_for:
  NeuralProcess: {include: [recipes/muon.yaml], full_steps: 1000}
  PooledNP:
    data.batch_size: 16
    recipe: {lr: 0.04, schedule: linear, warmup_steps: 10}
    trainer.gradient_clip_val: 1.0
    full_steps: 500
    refit: true
