"""Bayesian optimisation by expected improvement, many searches at once. Everything minimises."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from np_lightning.distributions.normal import log_improvement
from np_lightning.models import NeuralProcess
from np_lightning.runtime.progress import progress_bar

#: Candidates in one query. A few functions' worth stay in a CPU's cache.
CANDIDATES_AT_ONCE = {"cpu": 4_000, "cuda": 400_000}

#: Candidates [B, M, d] -> mean and std, each [B, M]
Predict = Callable[[Tensor], tuple[Tensor, Tensor]]
#: (xc [B, N, d], yc [B, N, 1]) -> its predictions
Surrogate = Callable[[Tensor, Tensor], Predict]
#: Candidates [B, M, d] -> [B, M], the higher the better
Acquisition = Callable[[Tensor], Tensor]


class Searches(Protocol):
    """B objectives, and how each one's next point is looked for. Points are [B, N, d] and their values [B, N]."""

    first: Tensor  # the points that they start from
    minimum: Any  # a number, or each one's [B, 1]
    ddof: int  # of the regret's std over them

    def values(self, x: Tensor) -> Tensor: ...

    def history(self, x: Tensor) -> Tensor:
        """The values as a surrogate gets them."""

    def random_points(self, count: int) -> Tensor: ...

    def next_points(self, acquisition: Acquisition, x: Tensor) -> Tensor: ...


def model_surrogate(model: NeuralProcess, candidates: int) -> Surrogate:
    """For queries of about so many ``candidates``."""
    limit = CANDIDATES_AT_ONCE.get(model.device.type, CANDIDATES_AT_ONCE["cpu"])
    at_once = max(1, limit // getattr(model, "num_samples", 1) // candidates)

    @torch.inference_mode()
    def condition(xc: Tensor, yc: Tensor) -> Predict:
        conditioned = [model.condition(x, y) for x, y in zip(xc.split(at_once), yc.split(at_once), strict=True)]

        @torch.inference_mode()
        def predict(xt: Tensor) -> tuple[Tensor, Tensor]:
            predictions = (query(part) for query, part in zip(conditioned, xt.split(at_once), strict=True))
            mean, std = torch.cat([torch.stack([each.mean, each.stddev]) for each in predictions], dim=1)[..., 0].cpu()
            return mean, std

        return predict

    return condition


def log_expected_improvement(predict: Predict, best: Tensor, candidates: Tensor) -> Tensor:
    """log E max(best - y, 0), with ``best`` [B, 1]."""
    mean, std = (each.double() for each in predict(candidates))
    return std.log() + log_improvement((best - mean) / std)


def minimise(surrogate: Surrogate | None, searches: Searches, steps: int, title: str = "") -> Tensor:
    """The first points, and then each step's. Without a surrogate they are random."""
    x = searches.first
    if surrogate is None:
        return torch.cat([x, searches.random_points(steps)], dim=1)
    with progress_bar(title, steps, "step", enabled=bool(title)) as bar:
        for _ in range(steps):
            y = searches.history(x)
            acquisition = partial(log_expected_improvement, surrogate(x, y[..., None]), y.amin(dim=1, keepdim=True))
            x = torch.cat([x, searches.next_points(acquisition, x)], dim=1)
            bar.update()
    return x


def simple_regret(searches: Searches, x: Tensor) -> dict[str, np.ndarray]:
    """The best value so far less the minimum: its mean and std over the searches, at the start and after each step."""
    regret = (searches.values(x).cummin(dim=1).values - searches.minimum)[:, searches.first.shape[1] - 1 :].numpy()
    return {"mean": regret.mean(axis=0), "std": regret.std(axis=0, ddof=searches.ddof)}
