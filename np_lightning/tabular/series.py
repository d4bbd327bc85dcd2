"""Distributions around that of a time series: with its seasons and level shifts put back, and reverting to its mean."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from np_lightning.tabular.predictive import Predictive, Wrapped, mixture_quantile, outer
from np_lightning.timeseries.decomposition import CHUNK, Decomposition, Effect
from np_lightning.timeseries.stationary import Stationary


class Recomposed(Wrapped):
    """``base`` is of adjusted series. ``found`` has what was taken out of them, by task and output."""

    def __init__(
        self,
        base: Predictive,
        x: np.ndarray,
        rows: Sequence[np.ndarray],
        found: Mapping[tuple[int, int], Decomposition],
    ) -> None:
        super().__init__(base)
        self.x, self.found = x, found
        self.chance, self.jump, self.at_one_level = np.zeros_like(self.mean), np.zeros_like(self.mean), self.stddev
        for task, output in found:
            for own in np.split(rows[task], range(CHUNK, len(rows[task]), CHUNK)):
                effect = self._effect(task, output, own)
                self.mean[own, output], self.chance[own, output], self.jump[own, output] = effect[:3]
                of_terms = np.hypot.reduce(effect.loadings, axis=1)
                self.at_one_level[own, output] = np.hypot(effect.stretch * base.stddev[own, output], of_terms)
        self.stddev = np.hypot(self.at_one_level, self.jump * np.sqrt(self.chance * (1 - self.chance)))

    def _effect(self, task: int, output: int, rows: np.ndarray) -> Effect:
        return self.found[task, output].effect(self.x[rows], self.base.mean[rows, output])

    def icdf(self, share: float) -> np.ndarray:
        quantile = self.mean + (self.base.icdf(share) - self.base.mean) / self.base.stddev * self.at_one_level
        if (is_open := self.chance > 0).any():
            chance, jump = self.chance[is_open], self.jump[is_open]
            means = self.mean[is_open] + jump * np.stack([-chance, 1 - chance])
            quantile[is_open] = mixture_quantile(share, means, self.at_one_level[is_open], [1 - chance, chance])
        return quantile

    def sample(self, count: int, rows: np.ndarray) -> np.ndarray:
        draws = self.base.sample(count, rows)
        for task, output in self.found:
            effect, errors = self._effect(task, output, rows), draws[..., output] - self.base.mean[rows, output]
            of_terms = torch.randn(count, effect.loadings.shape[1], dtype=torch.float64).numpy() @ effect.loadings.T
            of_jump = effect.jump * ((torch.rand(count, 1).numpy() < effect.chance) - effect.chance)
            draws[..., output] = effect.mean + effect.stretch * errors + of_terms + of_jump
        return draws

    def covariance(self, blocks: np.ndarray, noise: bool = True) -> np.ndarray:
        covariance = self.base.covariance(blocks, noise)
        for task, output in self.found:
            effect = self._effect(task, output, blocks.ravel())
            loadings, chance = effect.loadings.reshape(*blocks.shape, -1), effect.chance.reshape(blocks.shape)
            covariance[output] *= outer(effect.stretch.reshape(blocks.shape))
            covariance[output] += loadings @ loadings.swapaxes(1, 2)
            both = np.minimum(chance[:, :, None], chance[:, None])
            covariance[output] += outer(effect.jump.reshape(blocks.shape)) * (both - outer(chance))
        return covariance


class MeanReverting(Wrapped):
    """Beyond a series' end, a mixture of ``base`` and a return to its level. t [R] are the targets' times."""

    def __init__(
        self, base: Predictive, t: np.ndarray, rows: Sequence[np.ndarray], found: Mapping[tuple[int, int], Stationary]
    ) -> None:
        super().__init__(base)
        self.t, self.found = t, found
        for (task, output), own in found.items():
            ahead = rows[task][t[rows[task]] > own.end]
            mean, variance = (part.ravel() for part in own.moments(t[ahead, None]))
            gap, chance = mean - base.mean[ahead, output], own.chance
            self.mean[ahead, output] += chance * gap
            variance = chance * variance + (1 - chance) * (base.stddev[ahead, output] ** 2 + chance * gap**2)
            self.stddev[ahead, output] = np.sqrt(variance)

    def icdf(self, share: float) -> np.ndarray:
        """The errors keep the model's shape, such as its skew."""
        return self.mean + (self.base.icdf(share) - self.base.mean) / self.base.stddev * self.stddev

    def sample(self, count: int, rows: np.ndarray) -> np.ndarray:
        draws = self.base.sample(count, rows)
        for (_, output), own in self.found.items():
            ahead, chosen = np.flatnonzero(self.t[rows] > own.end), np.flatnonzero(torch.rand(count) < own.chance)
            (mean,), (covariance,) = own.moments(self.t[None, rows[ahead]])
            errors = torch.randn(len(chosen), len(ahead), dtype=torch.float64).numpy()
            draws[chosen[:, None], ahead, output] = mean + errors @ np.linalg.cholesky(covariance).T
        return draws

    def covariance(self, blocks: np.ndarray, noise: bool = True) -> np.ndarray:
        covariance = self.base.covariance(blocks, noise)
        for (_, output), own in self.found.items():
            is_ahead, (mean, reverting) = self.t[blocks] > own.end, own.moments(self.t[blocks], noise)
            reverting = reverting * outer(is_ahead) + covariance[output] * outer(~is_ahead)
            of_means = outer(is_ahead * (mean - self.base.mean[blocks, output]))
            covariance[output] = own.chance * reverting + (1 - own.chance) * (
                covariance[output] + own.chance * of_means
            )
        return covariance
