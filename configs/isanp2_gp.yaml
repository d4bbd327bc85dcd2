include: [tasks/gp.yaml]
model: ISANP2
