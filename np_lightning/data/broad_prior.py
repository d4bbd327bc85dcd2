"""The synthetic functions that the ``general`` weights are trained on."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from np_lightning.batch import Batch
from np_lightning.data.base import EVAL_BATCH_SIZE, TRAIN, VAL, TaskDataModule
from np_lightning.data.gp_prior import posterior_from
from np_lightning.errors import UsageError, require_positive

SHARE_BY_DIMENSION = (0.55, 0.25, 0.2)
#: By dimension, for inputs that span the unit cube.
LENGTHSCALES = ((0.04, 0.8), (0.12, 1.2), (0.2, 1.6))
NOISE_STDS = (0.004, 1.5)
FEWEST_CONTEXT_POINTS = 4


class BroadPriorDataModule(TaskDataModule):
    """Sums of smooth, rough and periodic GP draws and trends in 1 to 3 inputs, with noise from none to dominant.

    Inputs are uniform, bell-shaped, on a grid or clustered. Some tasks forecast, and some have skewed outputs
    or outliers. Unused inputs are zero.

    Args:
        max_context: Context sizes are log-uniform from 4 to this.
        num_targets: Targets of a task.
        val_batches: Validation batches of 16 tasks.
        test_batches: Test batches of 16 tasks.
        batch_size: Tasks in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    dim_x, dim_y = len(SHARE_BY_DIMENSION), 1

    def __init__(
        self,
        max_context: int = 300,
        num_targets: int = 32,
        val_batches: int = 50,
        test_batches: int = 200,
        batch_size: int = 16,
        num_workers: int = 0,
    ) -> None:
        super().__init__(batch_size, num_workers)
        require_positive(num_targets=num_targets, val_batches=val_batches, test_batches=test_batches)
        if max_context < FEWEST_CONTEXT_POINTS:
            raise UsageError(f"max_context must be at least {FEWEST_CONTEXT_POINTS}, got {max_context}.")
        self.max_context, self.num_targets = max_context, num_targets
        self.val_batches, self.test_batches = val_batches, test_batches

    def num_batches(self, stream: str) -> int:
        return self.val_batches if stream == VAL else self.test_batches

    def source(self) -> dict[str, Any]:
        return {"task": "broad_prior", "name": "the broad prior", "official": True}

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        tasks = self.batch_size if stream == TRAIN else EVAL_BATCH_SIZE
        dim = 1 + int(rng.choice(self.dim_x, p=SHARE_BY_DIMENSION))
        n = int(_log_uniform(FEWEST_CONTEXT_POINTS, self.max_context + 1, (), rng))
        x = _draw_inputs(tasks, n, self.num_targets, dim, rng)
        factor = torch.linalg.cholesky(_draw_covariance(x, rng))
        plain = factor @ torch.from_numpy(rng.standard_normal((*x.shape[:2], 1)))
        y = _distorted(plain, rng)
        batch = Batch.split(torch.nn.functional.pad(x, (0, self.dim_x - dim)), y, n)
        if stream != TRAIN:
            return batch
        # Where a task is still Gaussian, the loss can average over its exact posterior.
        exact, gaussian = posterior_from(factor, plain[:, :n]), (y == plain).all(dim=1, keepdim=True)
        return batch._replace(
            yt_mean=exact.mean.where(gaussian, y[:, n:]).float(), yt_std=(exact.stddev * gaussian).float()
        )


def _log_uniform(low: float, high: float, shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    return torch.tensor(rng.uniform(math.log(low), math.log(high), shape), dtype=torch.float64).exp()


def _chance(share: float, tasks: int, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.random((tasks, 1, 1)) < share)


def _draw_inputs(tasks: int, n: int, m: int, dim: int, rng: np.random.Generator) -> Tensor:
    """[B, N + M, dim], roughly within the unit cube."""
    x = rng.random((tasks, n + m, dim))
    for task, layout in zip(x, rng.choice(5, tasks, p=[0.5, 0.1, 0.15, 0.13, 0.12]), strict=True):
        if layout == 1:
            task[:] = 0.5 + 0.22 * rng.standard_normal(task.shape)
        elif layout == 2:  # a grid, with repeats where it is coarse
            levels = math.ceil((rng.uniform(0.7, 3) * n + 6) ** (1 / dim))
            task[:] = np.floor(task * levels) / levels
        elif layout == 3:  # as an optimiser leaves them: many near one spot
            near = rng.random(n + m) < rng.uniform(0.2, 0.7)
            near[:FEWEST_CONTEXT_POINTS] = False
            spread = 10 ** rng.uniform(-2.2, -0.7, (near.sum(), 1))
            task[near] = task[0] + spread * rng.standard_normal((near.sum(), dim))
        elif layout == 4:  # a forecast, in either direction, mostly a short way
            task[n:, 0] = 1 + 10 ** rng.uniform(-1.2, 0.1) * task[n:, 0] ** 1.5
            task[:, 0] = task[:, 0] if rng.random() < 0.7 else 1 - task[:, 0]
    return torch.from_numpy(x)


def _draw_covariance(x: Tensor, rng: np.random.Generator) -> Tensor:
    """Written out, since each task mixes kernels of its own and gpytorch would compute them all for every task."""
    tasks, points, dim = x.shape
    shape = (tasks, 1, 1)
    lengthscale = _log_uniform(*LENGTHSCALES[dim - 1], shape, rng)
    stretch = _log_uniform(0.8, 2.5, (tasks, 1, dim), rng)
    if dim > 1:
        lengthscale = lengthscale * stretch
    distances = torch.cdist(x / lengthscale, x / lengthscale, compute_mode="donot_use_mm_for_euclid_dist")
    covariance = torch.empty_like(distances)
    for task, r in enumerate(distances):
        covariance[task] = _correlation(r, rng.choice(4, p=[0.4, 0.3, 0.2, 0.1]))
        if rng.random() < 0.2:  # detail on a finer scale
            covariance[task] += 10 ** rng.uniform(-2.6, -0.8) * _correlation(r * rng.uniform(3, 10), rng.choice(4))
        if dim == 1 and rng.random() < 0.12:  # a cycle
            phase = torch.pi * (x[task] - x[task].T) / 10 ** rng.uniform(-1, -0.3)
            covariance[task] += 10 ** rng.uniform(-1, 1) * (-2 * phase.sin().square() / rng.uniform(1, 4)).exp()

    centred = x - 0.5
    linear = centred * _log_uniform(1, 30, shape, rng) * _chance(0.35, tasks, rng)
    quadratic = centred.square() * _log_uniform(2, 50, shape, rng) * _chance(0.15, tasks, rng)
    trend = torch.cat([linear, quadratic], dim=-1)
    noise = _log_uniform(*NOISE_STDS, shape, rng)
    return covariance.baddbmm_(trend, trend.mT) + noise.square() * torch.eye(points)


def _correlation(r: Tensor, roughness: int) -> Tensor:
    """RBF, then Matérn 5/2, 3/2 and 1/2."""
    if roughness == 0:
        return (-0.5 * r.square()).clamp_min(-40).exp()
    r = r * (5, 3, 1)[roughness - 1] ** 0.5
    decay = (-r).clamp_min(-40).exp()
    if roughness == 1:
        return (1 + r + r.square() / 3) * decay
    return (1 + r) * decay if roughness == 2 else decay


def _distorted(y: Tensor, rng: np.random.Generator) -> Tensor:
    tasks = len(y)
    standard = (y - y.mean(dim=1, keepdim=True)) / y.std(dim=1, keepdim=True)
    skew = torch.from_numpy(rng.uniform(0.3, 0.9, (tasks, 1, 1)) * rng.choice([-1, 1], (tasks, 1, 1)))
    y = torch.where(_chance(0.12, tasks, rng), (skew * standard).exp() / skew, y)
    outliers = torch.from_numpy(rng.standard_normal(y.shape) * (rng.random(y.shape) < 0.06))
    return y + outliers * _log_uniform(0.1, 1, (tasks, 1, 1), rng) * _chance(0.04, tasks, rng)
