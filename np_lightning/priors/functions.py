"""The synthetic functions of Huang et al. (2023), of one input. Everything here is float64."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from np_lightning.priors.gp import sample_from

FunctionName = Literal["eq", "matern", "weakly_periodic", "sawtooth", "mixture"]
NOISE_VARIANCE = 0.05
SAWTOOTH_FREQUENCIES = (0.5, 1.0)
#: Of the distance between two inputs.
KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    "eq": lambda d: (-d.square() / 2).exp(),
    "matern": lambda d: (1 + math.sqrt(5) * d + 5 * d.square() / 3) * (-math.sqrt(5) * d).exp(),
    "weakly_periodic": lambda d: (-d.square() / 8 - (math.pi * d).sin().square() / 8).exp(),
}


def cholesky(kernel: str, x: Tensor) -> Tensor:
    """Of the covariance of noisy values at x [B, P, 1]."""
    noise = NOISE_VARIANCE * torch.eye(x.shape[1], dtype=x.dtype)
    return torch.linalg.cholesky(KERNELS[kernel]((x - x.mT).abs()) + noise)


def draw_values(name: str, x: Tensor, rng: np.random.Generator) -> Tensor:
    """[B, P, 1] -> the same, of one function for each task."""
    if name in KERNELS:
        return sample_from(cholesky(name, x), rng)
    if name == "sawtooth":
        shape = (len(x), 1, 1)
        slope = rng.uniform(*SAWTOOTH_FREQUENCIES, shape) * rng.choice([-1, 1], shape)
        return (torch.from_numpy(slope) * x + torch.from_numpy(rng.random(shape))) % 1
    return torch.cat([draw_values(rng.choice([*KERNELS, "sawtooth"]), task, rng) for task in x.split(1)])
