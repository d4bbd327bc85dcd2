"""Geometric anisotropy: a field that varies least along some direction, which need not be east or north.

The model has a lengthscale for each input. So a small GP finds the direction, and the coordinates are turned to it.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch

MIN_ROWS, MAX_ROWS = 15, 100
DIRECTIONS = 12
#: The GP's choices: the lengthscale along the direction in stds of the places, its ratio to the one across, the noise.
LENGTHS, RATIOS, NOISES = (0.7, 2.0, 6.0), (2.5, 7.0), (0.003, 0.1)
#: In nats, over the best that needs no turning.
MIN_GAIN = 3.0


def slant_of(places: np.ndarray, y: np.ndarray) -> float | None:
    """In radians from east, for places [N, 2] in one unit. None unless the evidence is for it."""
    rows = np.lexsort((y, *places.T))
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:MAX_ROWS]]
    if len(np.unique(places[rows], axis=0)) < MIN_ROWS or not 0 < np.ptp(y[rows]) < 1e100:
        return None
    x, values = (
        torch.tensor((each - each.mean(axis=0)) / np.sqrt(each.var(axis=0).mean())) for each in (places[rows], y[rows])
    )

    def evidence(choices: Sequence[tuple[float, ...]]) -> torch.Tensor:
        """Of a Matérn 3/2 kernel and a plane, at any scale."""
        angle, length, ratio, noise = torch.tensor(choices, dtype=torch.float64).T[..., None]
        along, across = (x[:, 0] * torch.cos(each) + x[:, 1] * torch.sin(each) for each in (angle, angle + math.pi / 2))
        scaled = torch.stack([along, ratio * across], dim=-1) / length[..., None]
        r = torch.cdist(scaled, scaled)
        covariance = (1 + r).mul_(r.neg_().exp_()).add_(0.3 * x @ x.T + 1)
        covariance.diagonal(dim1=1, dim2=2).add_(noise)
        factor = torch.linalg.cholesky(covariance)
        squares = torch.linalg.solve_triangular(factor, values[:, None], upper=False).square().sum(dim=(1, 2))
        return -len(x) / 2 * squares.log() - factor.diagonal(dim1=1, dim2=2).log().sum(dim=1)

    upright = [*itertools.product([0, math.pi / 2], LENGTHS, RATIOS, NOISES)]
    upright += itertools.product([0], [LENGTHS[0] / 3, *LENGTHS], [1], NOISES)
    of_upright = evidence(upright)
    noise, step = upright[int(of_upright.argmax())][-1], math.pi / DIRECTIONS
    slanted = [
        *itertools.product([step * n for n in range(DIRECTIONS) if 2 * n % DIRECTIONS], LENGTHS, RATIOS, [noise])
    ]
    of_slanted = evidence(slanted)
    if of_slanted.max() < of_upright.max() + MIN_GAIN:
        return None
    angle, length, ratio, _ = slanted[int(of_slanted.argmax())]
    nearby = [*itertools.product(angle + step * np.linspace(-0.6, 0.6, 7), [length], [ratio, 2 * ratio], NOISES)]
    return float(nearby[int(evidence(nearby).argmax())][0])


def turning(angle: float, axes: list[int], aspect: float, size: int) -> np.ndarray:
    """x @ it [size, size] has the distances along and across the direction in place of the two coordinates."""
    matrix, (cos, sin) = np.eye(size), (math.cos(angle), math.sin(angle))
    matrix[np.ix_(axes, axes)] = [[cos, -sin], [aspect * sin, aspect * cos]]
    return matrix
