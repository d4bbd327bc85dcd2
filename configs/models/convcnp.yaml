model: ConvCNP
defaults_for:
  ImageDataModule: {model.points_per_unit: 13.5, model.margin: 0.1, model.num_layers: 4, model.kernel_size: 3}
  WheelDataModule: {model.points_per_unit: 13.5, model.margin: 0.1, model.num_layers: 4, model.kernel_size: 3}
