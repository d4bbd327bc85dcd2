# Trains the shipped weights `wheel`, on histories like those that a bandit meets: any length, one reward in five.
include: [tasks/wheel.yaml, sizes/local_wheel.yaml, recipes/fast.yaml]
data: WheelHistoryDataModule
full_steps: 20000
