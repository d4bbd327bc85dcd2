"""Bayesian optimisation of GP draws on a grid, many functions at once. Everything minimises."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from np_lightning.distributions.normal import HALF_LOG_TWO_PI
from np_lightning.models import NeuralProcess
from np_lightning.priors.gp import X_LIMIT, GPPrior, KernelName
from np_lightning.runtime.progress import progress_bar
from np_lightning.runtime.seeding import stream_rng

GRID = torch.linspace(-X_LIMIT, X_LIMIT, 1000, dtype=torch.float64)[:, None]
#: Candidates in one query. A few functions' worth stay in a CPU's cache.
CANDIDATES_AT_ONCE = {"cpu": 4_000, "cuda": 400_000}

#: (xc [B, N, 1], yc [B, N, 1], candidates [M, 1]) -> mean and std, each [B, M]
Surrogate = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def log_expected_improvement(mean: Tensor, std: Tensor, best: Tensor) -> Tensor:
    """log E[max(best - y, 0)] = log std + log(φ(z) + z Φ(z)), with z = (best - mean) / std.

    Far below zero both terms underflow, so there it is log φ(z) + log(1 + z Φ(z) / φ(z)), whose ratio erfcx gives.
    """
    z = (best.double() - mean.double()) / std.double()
    log_density = -0.5 * z.square() - HALF_LOG_TWO_PI
    direct = (log_density.exp() + z * torch.special.ndtr(z)).log()
    tail = torch.log1p(z * math.sqrt(math.pi / 2) * torch.special.erfcx(-z / math.sqrt(2)))
    tail = torch.where(z > -1e4, tail, -2 * z.abs().log())  # the limit, once the sum has cancelled
    return std.double().log() + torch.where(z > -1, direct, log_density + tail)


def tasks_at_once(model: NeuralProcess, candidates: int) -> int:
    limit = CANDIDATES_AT_ONCE.get(model.device.type, CANDIDATES_AT_ONCE["cpu"])
    return max(1, limit // getattr(model, "num_samples", 1) // candidates)


def model_surrogate(model: NeuralProcess) -> Surrogate:
    @torch.inference_mode()
    def predict(xc: Tensor, yc: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        parts, at_once = [], tasks_at_once(model, len(candidates))
        for x, y in zip(xc.split(at_once), yc.split(at_once), strict=True):
            prediction = model.condition(x, y)(candidates.expand(len(x), -1, -1))
            parts.append(torch.stack([prediction.mean, prediction.stddev])[..., 0].cpu())
        mean, std = torch.cat(parts, dim=1)
        return mean, std

    return predict


def draw_objectives(kernel: KernelName, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Values on the grid [count, 1000], their noise frozen in, and random grid indices [count, 1000] for each."""
    values, picks = [], []
    for index in range(count):
        rng = stream_rng(seed, f"objective {kernel}", index)
        values.append(GPPrior().draw(kernel, 1, rng).sample(GRID[None], rng).flatten())
        picks.append(torch.from_numpy(rng.permutation(len(GRID))))
    return torch.stack(values), torch.stack(picks)


def optimise(
    surrogate: Surrogate, values: Tensor, first: Tensor, steps: int, title: str = "", repeats: bool = True
) -> Tensor:
    """The grid indices that expected improvement visits, from ``first`` [B] on: [B, 1 + steps]."""
    visited = first[:, None]
    with progress_bar(title, steps, "step", enabled=bool(title)) as bar:
        for _ in range(steps):
            seen = values.gather(1, visited)
            mean, std = surrogate(GRID[visited], seen[..., None], GRID)
            acquisition = log_expected_improvement(mean, std, seen.amin(dim=1, keepdim=True))
            if not repeats:  # the noise is frozen, so a second evaluation tells nothing
                acquisition = acquisition.scatter(1, visited, -torch.inf)
            visited = torch.cat([visited, acquisition.argmax(dim=1, keepdim=True)], dim=1)
            bar.update()
    return visited


def simple_regret(values: Tensor, visited: Tensor) -> dict[str, np.ndarray]:
    """The best value so far less the minimum: its mean and std over the functions, after each evaluation."""
    regret = (values.gather(1, visited).cummin(dim=1).values - values.amin(dim=1, keepdim=True)).numpy()
    return {"mean": regret.mean(axis=0), "std": regret.std(axis=0)}


def walkthrough(surrogate: Surrogate, values: Tensor, visited: Tensor, steps: list[int]) -> dict[str, Any]:
    """One function's prediction and acquisition before some of its steps, on every fifth grid point."""
    frames = []
    for step in steps:
        xc, yc = GRID[visited[:step]], values[visited[:step], None]
        mean, std = (part[0] for part in surrogate(xc[None], yc[None], GRID))
        arrays = {"mean": mean[::5], "std": std[::5], "xc": xc[:, 0], "yc": yc[:, 0]}
        # The largest of each five, since its peak can be narrower than that.
        arrays["log_ei"] = log_expected_improvement(mean, std, yc.min()).unflatten(0, (-1, 5)).amax(dim=1)
        frames.append({"step": step, "next": GRID[visited[step]].item()} | {k: v.numpy() for k, v in arrays.items()})
    return {"x": GRID[::5, 0].numpy(), "objective": values[::5].numpy(), "frames": frames}
