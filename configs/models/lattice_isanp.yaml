# Under a task's own recipe. The files lattice_isanp_TASK.yaml give it the faster one behind its results.
model: LatticeISANP
defaults_for:
  ImageDataModule: {include: [sizes/lattice_images.yaml]}
