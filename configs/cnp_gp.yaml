include: [tasks/gp.yaml]
model: CNP
