include: [tasks/images.yaml, sizes/local_images.yaml, recipes/fast.yaml]
