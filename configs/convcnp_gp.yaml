# ConvCNP with LatticeISANP's recipe, output and training time.
include: [tasks/gp.yaml, recipes/fast_gp.yaml]
model:
  class_path: ConvCNP
  num_components: 3
data:
  batch_size: 32
full_steps: 27000
trainer:
  val_check_interval: 1000
