include: [tasks/gp.yaml]
model: TNPD
