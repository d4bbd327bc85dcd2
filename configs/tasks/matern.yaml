# As eq.yaml, with the Matérn 5/2 kernel.
include: [eq.yaml]
data:
  function: matern
