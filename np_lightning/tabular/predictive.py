"""The predictive distribution of a table's targets. The model's own is wrapped by each thing that it does not know."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from np_lightning.errors import UsageError
from np_lightning.mixture import IndependentMixture


class Predictive:
    """Of R target rows and dy outputs. Its arrays are [R, dy], with NaN where there is nothing to predict from."""

    mean: np.ndarray
    stddev: np.ndarray
    probabilities: np.ndarray  # [classes, R, dy]. A model of numbers has no classes

    @property
    def has_covariance(self) -> bool:
        return False

    def icdf(self, share: float) -> np.ndarray:
        raise NotImplementedError

    def sample(self, count: int, rows: np.ndarray) -> np.ndarray:
        """Coherent draws at some rows [M]: [count, M, dy]."""
        raise NotImplementedError

    def covariance(self, blocks: np.ndarray, noise: bool = True) -> np.ndarray:
        """Within each block of rows [K, q]: [dy, K, q, q]. It is that of new observations, or else of the function."""
        raise NotImplementedError


class Wrapped(Predictive):
    """It is its ``base``, but for what a subclass changes."""

    def __init__(self, base: Predictive) -> None:
        self.base = base
        self.mean, self.stddev, self.probabilities = base.mean.copy(), base.stddev.copy(), base.probabilities

    @property
    def has_covariance(self) -> bool:
        return self.base.has_covariance

    def icdf(self, share: float) -> np.ndarray:
        return self.base.icdf(share).copy()

    def sample(self, count: int, rows: np.ndarray) -> np.ndarray:
        return self.base.sample(count, rows)

    def covariance(self, blocks: np.ndarray, noise: bool = True) -> np.ndarray:
        return self.base.covariance(blocks, noise)


class Tabulated(Predictive):
    """Only the moments and some quantiles, which is all that is kept of many tasks."""

    def __init__(self, mean: np.ndarray, stddev: np.ndarray, quantiles: Mapping[float, np.ndarray]) -> None:
        self.mean, self.stddev, self.quantiles = mean, stddev, quantiles
        self.probabilities = np.empty((0, *mean.shape))

    @classmethod
    def gathered(
        cls, parts: Iterable[tuple[np.ndarray, Predictive]], shape: Sequence[int], shares: Sequence[float], classes: int
    ) -> "Tabulated":
        """From the rows that each part is of. A part can be freed before the next is made."""
        mean, stddev, *quantiles = np.full((2 + len(shares), *shape), np.nan)
        whole = cls(mean, stddev, dict(zip(shares, quantiles, strict=True)))
        whole.probabilities = np.full((classes, *shape), np.nan)
        for rows, part in parts:
            mean[rows], stddev[rows], whole.probabilities[:, rows] = part.mean, part.stddev, part.probabilities
            for share in shares:
                whole.quantiles[share][rows] = part.icdf(share)
        return whole

    def icdf(self, share: float) -> np.ndarray:
        return self.quantiles[share]


def ends_of(interval: float) -> tuple[float, float]:
    """The shares below the two ends of a central interval."""
    if not 0 < interval < 1:
        raise UsageError(f"interval must lie between 0 and 1, such as 0.9, got {interval}.")
    return 0.5 - interval / 2, 0.5 + interval / 2


def mixture_quantile(share: float, means: np.ndarray, stds: ArrayLike, weights: ArrayLike) -> np.ndarray:
    """Of Gaussians with the means [K, ...], to which the others broadcast."""
    parts = np.broadcast_arrays(means, np.maximum(stds, 1e-300), np.log(weights))
    return (
        IndependentMixture(*(torch.tensor(part).reshape(len(means), 1, -1, 1) for part in parts))
        .icdf(share)
        .numpy()
        .reshape(means.shape[1:])
    )


def outer(values: np.ndarray) -> np.ndarray:
    """[..., q] -> [..., q, q]"""
    return values[..., :, None] * values[..., None, :]
