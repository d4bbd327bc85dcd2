# Puts `fit` or `test` on the simulated device, after --import tests/simulated/simulated_device.py.
trainer:
  accelerator: {class_path: simulated_device.SimulatedAccelerator}
  strategy: {class_path: simulated_device.SimulatedStrategy}
