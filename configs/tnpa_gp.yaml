include: [tasks/gp.yaml]
model: TNPA
