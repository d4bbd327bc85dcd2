# Under a task's own recipe. The files local_isanp_TASK.yaml give it the faster one behind its results.
model: LocalISANP
defaults_for:
  TaskDataModule: {include: [sizes/local.yaml]}
  ImageDataModule: {include: [sizes/local_images.yaml]}
  WheelDataModule: {include: [sizes/local_wheel.yaml]}
