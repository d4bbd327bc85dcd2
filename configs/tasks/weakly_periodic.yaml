# As eq.yaml, with a kernel that has a faint period of 1.
include: [eq.yaml]
data:
  function: weakly_periodic
