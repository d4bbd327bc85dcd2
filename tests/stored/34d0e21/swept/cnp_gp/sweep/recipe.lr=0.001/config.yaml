seed_everything: 0
threads: 1
eval_batches: 1
metrics: null
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: null
  min_epochs: null
  max_steps: 2
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: 2500
  check_val_every_n_epoch: null
  num_sanity_val_steps: 0
  log_every_n_steps: 50
  enable_checkpointing: false
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: false
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: np_lightning.models.CNP
  init_args:
    width: 4
    pre_depth: 4
    post_depth: 2
    value_depth: 4
    key_depth: 2
    decoder_depth: 3
    num_heads: 8
    std_floor: 0.1
data:
  class_path: np_lightning.data.GPDataModule
  init_args:
    dim_x: 1
    kernel: rbf
    max_points: 50
    lengthscale:
    - 0.1
    - 0.6
    signal_std:
    - 0.1
    - 1.0
    period:
    - 0.1
    - 0.5
    noise_std: 0.02
    train_targets: null
    exact_targets: false
    val_batches: 100
    test_batches: 3000
    batch_size: 16
    num_workers: 0
run_dir: /tmp/samples/swept/cnp_gp/sweep/recipe.lr=0.001
name: cnp_gp
full_steps: 100000
compile: false
recompute: false
checkpoint_seconds: 60.0
keep_best: false
init: null
test: false
recipe:
  optimizer: adam
  lr: 0.001
  weight_decay: 0.0
  schedule: cosine
  warmup_steps: 0
  muon_momentum: 0.95
  others_lr_factor: 1.0
