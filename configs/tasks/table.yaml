# Related curves in a CSV or TSV file: pass --data.path, --data.task, --data.x and --data.y.
include: [recipes/muon.yaml]
data: TableDataModule
keep_best: true
full_steps: 1000
trainer:
  val_check_interval: 100
