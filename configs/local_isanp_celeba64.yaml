include: [tasks/celeba64.yaml, sizes/local_images.yaml, recipes/fast.yaml]
