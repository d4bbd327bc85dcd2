include: [tasks/images.yaml]
model: ISANP
