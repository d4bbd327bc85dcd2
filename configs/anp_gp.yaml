include: [tasks/gp.yaml]
model: ANP
