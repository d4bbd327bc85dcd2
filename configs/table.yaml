# Related curves in a CSV or TSV file: pass --data.path, --data.task, --data.x and --data.y.
include: [recipes/fast.yaml]
model: LocalISANP
data: TableDataModule
keep_best: true
full_steps: 2000
trainer:
  val_check_interval: 100
