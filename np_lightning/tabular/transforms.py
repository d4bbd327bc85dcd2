"""Distributions around a distribution: the log scale, directions, and labels that the context lacks."""

from collections.abc import Mapping

import numpy as np
import torch

from np_lightning.tables.angles import turned
from np_lightning.tabular.predictive import Predictive, Wrapped, mixture_quantile, outer


class Exponentiated(Wrapped):
    """``base`` is of the logarithms of some ``outputs``. Their moments are a log-normal's."""

    def __init__(self, base: Predictive, outputs: list[int]) -> None:
        super().__init__(base)
        self.outputs, variance = outputs, base.stddev[:, outputs] ** 2
        with np.errstate(over="ignore"):
            self.mean[:, outputs] = np.exp(base.mean[:, outputs] + variance / 2)
            self.stddev[:, outputs] = self.mean[:, outputs] * np.sqrt(np.expm1(variance))

    def _raised(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values[..., self.outputs] = np.exp(values[..., self.outputs])
        return values

    def icdf(self, share: float) -> np.ndarray:
        return self._raised(super().icdf(share))

    def sample(self, count: int, rows: np.ndarray) -> np.ndarray:
        return self._raised(self.base.sample(count, rows))

    def covariance(self, blocks: np.ndarray, noise: bool = True) -> np.ndarray:
        covariance = self.base.covariance(blocks, noise)
        covariance[self.outputs] = outer(self.mean.T[self.outputs][:, blocks]) * np.expm1(covariance[self.outputs])
        return covariance


class OnACircle(Wrapped):
    """Each mean moves by whole turns into the one from its output's start. Its interval and draws move with it."""

    def __init__(self, base: Predictive, starts: Mapping[int, float]) -> None:
        super().__init__(base)
        for output, start in starts.items():
            self.mean[:, output] = turned(base.mean[:, output], start)
        self.turns = 360 * np.round((self.mean - base.mean) / 360)

    def icdf(self, share: float) -> np.ndarray:
        return self.base.icdf(share) + self.turns

    def sample(self, count: int, rows: np.ndarray) -> np.ndarray:
        return self.base.sample(count, rows) + self.turns[rows]


class AnyKnownLabel(Wrapped):
    """A label that the context never has is predicted as any one of those that it has.

    ``versions`` [K, R] gives each row's K equally likely versions among those of ``base``. An ordinary row has one.
    """

    def __init__(self, base: Predictive, versions: np.ndarray) -> None:
        super().__init__(base)
        self.versions, self.is_new = versions, versions[0] != versions[-1]
        self.mean, self.stddev, self.probabilities = (
            each[..., versions[0], :] for each in (base.mean, base.stddev, base.probabilities)
        )
        self._of_new = versions[:, self.is_new]
        means, stds = base.mean[self._of_new], base.stddev[self._of_new]
        self.mean[self.is_new] = means.mean(axis=0)
        self.stddev[self.is_new] = np.sqrt(np.square(stds).mean(axis=0) + means.var(axis=0))
        self.probabilities[:, self.is_new] = base.probabilities[:, self._of_new].mean(axis=1)

    def icdf(self, share: float) -> np.ndarray:
        """That of a mixture of Gaussians, but no further out than the versions' own. Counts stay whole."""
        every = self.base.icdf(share)
        quantile, own = every[self.versions[0]], every[self._of_new]
        mixed = mixture_quantile(share, self.base.mean[self._of_new], self.base.stddev[self._of_new], 1.0)
        mixed = mixed.clip(own.min(axis=0), own.max(axis=0))
        quantile[self.is_new] = np.where((own % 1 == 0).all(axis=0), mixed.round(), mixed)
        return quantile

    def sample(self, count: int, rows: np.ndarray) -> np.ndarray:
        chosen = torch.randint(len(self.versions), (count,)).numpy()
        draws = np.empty((count, len(rows), self.mean.shape[1]))
        for version, times in zip(*np.unique(chosen, return_counts=True), strict=True):
            draws[chosen == version] = self.base.sample(int(times), self.versions[version, rows])
        return draws

    def covariance(self, blocks: np.ndarray, noise: bool = True) -> np.ndarray:
        """The mean of the versions' covariances, and the covariance of their means."""
        covariance = self.base.covariance(self.versions[0][blocks], noise)
        if len(mixed := blocks[has_new := self.is_new[blocks].any(axis=1)]):
            covariance[:, has_new] = sum(
                self.base.covariance(own[mixed], noise) + outer(self.base.mean.T[:, own[mixed]] - self.mean.T[:, mixed])
                for own in self.versions
            ) / len(self.versions)
        return covariance
