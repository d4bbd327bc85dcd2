# As eq.yaml, with noiseless sawtooth waves.
include: [eq.yaml]
data:
  function: sawtooth
