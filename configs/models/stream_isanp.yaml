# Under a task's own recipe. stream_isanp_gp.yaml gives it the faster one behind its shipped weights.
model: StreamISANP
defaults_for:
  ImageDataModule: {include: [sizes/stream_images.yaml]}
