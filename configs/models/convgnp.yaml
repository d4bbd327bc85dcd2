include: [convcnp.yaml]
model: ConvGNP
