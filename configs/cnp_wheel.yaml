include: [tasks/wheel.yaml]
model: CNP
