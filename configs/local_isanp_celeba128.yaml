include: [tasks/celeba128.yaml, sizes/local_images.yaml, recipes/fast.yaml]
