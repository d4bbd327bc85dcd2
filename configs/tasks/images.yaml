# Image completion on a folder of your own: pass --data.root.
data: ImageFolderDataModule
full_steps: 20000
trainer:
  val_check_interval: 500
