include: [tasks/celeba32.yaml, sizes/local_images.yaml, recipes/fast.yaml]
