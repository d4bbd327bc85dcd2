"""Objectives for Bayesian optimisation in two and three dimensions: BoTorch's test functions.

Each one's domain is stretched onto the GP tasks' cube. BoTorch is an extra, so it is imported where it is used.
"""

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from np_lightning.errors import UsageError
from np_lightning.evaluation.bayesopt import Acquisition, Predict
from np_lightning.priors.gp import X_LIMIT
from np_lightning.runtime.seeding import stream_rng

#: By the number of inputs. Dropwave exists only with two, and Hartmann not with two.
FUNCTIONS = {
    2: ("Ackley", "Dropwave", "Michalewicz", "Rastrigin"),
    3: ("Ackley", "Hartmann", "Michalewicz", "Rastrigin"),
}
#: BoTorch lacks this one. The function is a sum over its inputs, so three searches along a line find it.
MICHALEWICZ_3D_MINIMUM = -2.7603947
FIRST_POINTS = 5
#: The std to which a run's values are scaled for its surrogate: about the middle of the GP tasks' signal stds.
HISTORY_STD = 0.5
#: The acquisition is maximised over uniform candidates, and then over Gaussian ones around the best, at each std.
UNIFORM_CANDIDATES, GAUSSIAN_CANDIDATES, NEAR_STDS = 256, 64, (0.3, 0.1, 0.03)


def require_botorch() -> None:
    if not find_spec("botorch"):
        raise UsageError("A search in 2-D or 3-D needs BoTorch. Install it with: pip install botorch")


class Objective:
    def __init__(self, name: str, dim: int) -> None:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about its own use of torch.jit
            from botorch import test_functions

        self.name, self.dim = name, dim
        self.function: Any = test_functions.DropWave() if name == "Dropwave" else getattr(test_functions, name)(dim)
        self.minimum = MICHALEWICZ_3D_MINIMUM if (name, dim) == ("Michalewicz", 3) else self.function.optimal_value

    def __call__(self, x: Tensor) -> Tensor:
        """[B, N, d] in the cube -> [B, N]"""
        low, high = self.function.bounds
        share = (x + X_LIMIT) / (2 * X_LIMIT)
        return self.function((low + share * (high - low)).clamp(low, high))


def fitted_gp(xc: Tensor, yc: Tensor) -> Predict:
    """BoTorch's default GP, fitted anew to each run. Its std includes the noise, as a model's does."""
    from botorch.exceptions import OptimizationWarning
    from botorch.models import SingleTaskGP
    from botorch.optim.fit import fit_gpytorch_mll_scipy
    from gpytorch.mlls import ExactMarginalLogLikelihood

    gp = SingleTaskGP((xc + X_LIMIT) / (2 * X_LIMIT), yc)  # its priors are for the unit cube
    with warnings.catch_warnings(action="ignore", category=OptimizationWarning):  # a fit that stops early still serves
        fit_gpytorch_mll_scipy(ExactMarginalLogLikelihood(gp.likelihood, gp))

    @torch.no_grad()
    def predict(candidates: Tensor) -> tuple[Tensor, Tensor]:
        posterior = gp.posterior((candidates + X_LIMIT) / (2 * X_LIMIT), observation_noise=True)
        return posterior.mean[..., 0], posterior.variance[..., 0].sqrt()

    return predict


class FunctionSearches:
    """A run has its own random stream, so every surrogate gets the same first points and uniform candidates."""

    def __init__(self, objective: Objective, runs: int, seed: int) -> None:
        self.values, self.dim, self.minimum, self.ddof = objective, objective.dim, objective.minimum, min(1, runs - 1)
        self.rngs = [stream_rng(seed, f"search {objective.name} {objective.dim}", run) for run in range(runs)]
        self.first = self.random_points(FIRST_POINTS)

    def history(self, x: Tensor) -> Tensor:
        y = self.values(x)
        return HISTORY_STD * (y - y.mean(dim=1, keepdim=True)) / y.std(dim=1, keepdim=True).clamp_min(1e-30)

    def random_points(self, count: int) -> Tensor:
        return torch.from_numpy(np.stack([rng.uniform(-X_LIMIT, X_LIMIT, (count, self.dim)) for rng in self.rngs]))

    def next_points(self, acquisition: Acquisition, x: Tensor) -> Tensor:
        def highest(candidates: Tensor) -> Tensor:
            return candidates.take_along_dim(acquisition(candidates).argmax(dim=1)[:, None, None], dim=1)

        chosen = highest(self.random_points(UNIFORM_CANDIDATES))
        for std in NEAR_STDS:
            offsets = np.stack([rng.normal(0, std, (GAUSSIAN_CANDIDATES, self.dim)) for rng in self.rngs])
            chosen = highest(torch.cat([chosen, (chosen + torch.from_numpy(offsets)).clamp(-X_LIMIT, X_LIMIT)], dim=1))
        return chosen
