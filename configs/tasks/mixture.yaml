# Each task is one of eq, matern, weakly_periodic and sawtooth.
include: [eq.yaml]
data:
  function: mixture
