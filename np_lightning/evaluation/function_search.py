"""Bayesian optimisation of BoTorch's test functions in two and three dimensions, many runs at once.

Everything minimises, and every function's domain is stretched onto the GP tasks' cube. BoTorch is an extra, so it is
imported where it is used.
"""

import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from np_lightning.errors import UsageError
from np_lightning.evaluation.bayesopt import log_expected_improvement, tasks_at_once
from np_lightning.models import NeuralProcess
from np_lightning.priors.gp import X_LIMIT
from np_lightning.runtime.progress import progress_bar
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
FAR_CANDIDATES, NEAR_CANDIDATES, NEAR_STDS = 256, 64, (0.3, 0.1, 0.03)

#: Candidates [B, M, d] -> mean and std, each [B, M]
Predict = Callable[[Tensor], tuple[Tensor, Tensor]]
#: (xc [B, N, d], yc [B, N, 1]) -> its predictions
Surrogate = Callable[[Tensor, Tensor], Predict]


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


def model_surrogate(model: NeuralProcess) -> Surrogate:
    at_once = tasks_at_once(model, FAR_CANDIDATES)

    @torch.inference_mode()
    def condition(xc: Tensor, yc: Tensor) -> Predict:
        conditioned = [model.condition(x, y) for x, y in zip(xc.split(at_once), yc.split(at_once), strict=True)]

        @torch.inference_mode()
        def predict(candidates: Tensor) -> tuple[Tensor, Tensor]:
            predictions = [query(part) for query, part in zip(conditioned, candidates.split(at_once), strict=True)]
            mean = torch.cat([prediction.mean for prediction in predictions])
            std = torch.cat([prediction.stddev for prediction in predictions])
            return mean[..., 0].cpu(), std[..., 0].cpu()

        return predict

    return condition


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


def search(surrogate: Surrogate | None, objective: Objective, runs: int, steps: int, seed: int, title: str) -> Tensor:
    """The points that each run evaluates, [runs, FIRST_POINTS + steps, d]. Without a surrogate they are uniform.

    A run has its own random stream, so every surrogate gets the same first points and the same uniform candidates.
    """
    rngs = [stream_rng(seed, f"search {objective.name} {objective.dim}", run) for run in range(runs)]
    x = _uniform(rngs, FIRST_POINTS, objective.dim)
    if surrogate is None:
        return torch.cat([x, _uniform(rngs, steps, objective.dim)], dim=1)
    with progress_bar(title, steps, "step", enabled=bool(title)) as bar:
        for _ in range(steps):
            y = objective(x)
            y = HISTORY_STD * (y - y.mean(dim=1, keepdim=True)) / y.std(dim=1, keepdim=True).clamp_min(1e-30)
            chosen = most_promising(surrogate(x, y[..., None]), y.amin(dim=1, keepdim=True), rngs, objective.dim)
            x = torch.cat([x, chosen], dim=1)
            bar.update()
    return x


def most_promising(predict: Predict, best: Tensor, rngs: Sequence[np.random.Generator], dim: int) -> Tensor:
    """Each run's candidate of the highest expected improvement on ``best`` [B, 1]: [B, 1, d]."""

    def highest(candidates: Tensor) -> Tensor:
        index = log_expected_improvement(*predict(candidates), best).argmax(dim=1)
        return candidates.take_along_dim(index[:, None, None], dim=1)

    chosen = highest(_uniform(rngs, FAR_CANDIDATES, dim))
    for std in NEAR_STDS:
        offsets = torch.from_numpy(np.stack([rng.normal(0, std, (NEAR_CANDIDATES, dim)) for rng in rngs]))
        chosen = highest(torch.cat([chosen, (chosen + offsets).clamp(-X_LIMIT, X_LIMIT)], dim=1))
    return chosen


def simple_regret(objective: Objective, x: Tensor) -> dict[str, np.ndarray]:
    """The best value so far less the minimum: its mean and std over the runs, before the first step and after each."""
    regret = (objective(x).cummin(dim=1).values[:, FIRST_POINTS - 1 :] - objective.minimum).numpy()
    return {"mean": regret.mean(axis=0), "std": regret.std(axis=0, ddof=min(1, len(x) - 1))}


def _uniform(rngs: Sequence[np.random.Generator], count: int, dim: int) -> Tensor:
    return torch.from_numpy(np.stack([rng.uniform(-X_LIMIT, X_LIMIT, (count, dim)) for rng in rngs]))
