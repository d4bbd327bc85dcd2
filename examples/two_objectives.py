"""Multi-objective Bayesian optimisation under a constraint, with NPModel in place of a GP. It needs the botorch extra.

A made-up reaction should have a high yield and a high purity, which pull apart, and must not run too hot.
"""

import matplotlib.pyplot as plt
import torch
from botorch.acquisition.multi_objective.objective import IdentityMCMultiOutputObjective
from botorch.acquisition.multi_objective.parego import qLogNParEGO
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from botorch.utils.multi_objective.pareto import is_non_dominated

from np_lightning.integrations.botorch import NPModel

FIRST_POINTS = 8
ROUNDS = 12
BOUNDS = torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float64)


def experiment(X):
    """[n, 2] -> [n, 3]: the yield, the purity, and the excess heat, which must not be above 0."""
    temperature, catalyst = X.T
    product = 1 - (temperature - 0.9) ** 2 - (catalyst - 0.8) ** 2
    purity = 1 - (temperature - 0.2) ** 2 - (catalyst - 0.3) ** 2
    return torch.stack([product, purity, temperature + catalyst - 1.3], dim=-1)


torch.manual_seed(0)
X = torch.rand(FIRST_POINTS, 2, dtype=torch.float64)
Y = experiment(X)
for _ in range(ROUNDS):
    acquisition = qLogNParEGO(  # which weighs the objectives anew in each round
        NPModel(X, Y),  # there is nothing to fit
        X_baseline=X,
        objective=IdentityMCMultiOutputObjective(outcomes=[0, 1]),
        constraints=[lambda samples: samples[..., 2]],
        sampler=SobolQMCNormalSampler(torch.Size([64])),
    )
    proposal, _ = optimize_acqf(acquisition, BOUNDS, q=1, num_restarts=2, raw_samples=64, options={"maxiter": 20})
    X, Y = torch.cat([X, proposal]), torch.cat([Y, experiment(proposal)])

is_feasible = Y[:, 2] <= 0
front = Y[is_feasible, :2][is_non_dominated(Y[is_feasible, :2])]
print(f"{len(front)} of {len(Y)} experiments are on the Pareto front")

figure, axes = plt.subplots(layout="constrained")
axes.scatter(*Y[:FIRST_POINTS, :2].T, color="grey", label="random")
axes.scatter(*Y[FIRST_POINTS:, :2].T, label="proposed")
axes.scatter(*Y[~is_feasible, :2].T, color="red", marker="x", label="too hot")
axes.plot(*front[front[:, 0].argsort()].T, label="Pareto front")
axes.set(xlabel="yield", ylabel="purity")
axes.legend()
figure.savefig("front.png")
