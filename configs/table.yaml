# Related curves in a CSV or TSV file: pass --data.path, --data.task, --data.x and --data.y.
include: [tasks/table.yaml]
model:
  class_path: LocalISANP
  num_latents: 16
