# 3-D regression on GP draws, for Bayesian optimisation. The lengthscales are those of gp.yaml times 3,
# and the contexts are as large as a search's history.
include: [gp.yaml]
data:
  dim_x: 3
  max_points: 110
  lengthscale: [0.3, 1.8]
