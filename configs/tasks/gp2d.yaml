# 2-D regression on GP draws, for Bayesian optimisation. The lengthscales are those of gp.yaml times 2,
# and the contexts are as large as a search's history.
include: [gp.yaml]
data:
  dim_x: 2
  max_points: 110
  lengthscale: [0.2, 1.2]
