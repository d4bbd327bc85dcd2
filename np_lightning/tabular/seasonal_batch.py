"""A model that reads series without their cycles, and whose predictions get them back."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from np_lightning.models import NeuralProcess
from np_lightning.tabular.conditioning import ConditionedBatch, Series
from np_lightning.tabular.seasonality.decomposition import Clock, Seasons, find_seasons


class SeasonalBatch(ConditionedBatch):
    """Its methods answer for the series themselves. ``predict`` alone is of the adjusted ones."""

    def __init__(self, model: NeuralProcess, series: list[Series], clock: Clock) -> None:
        #: By series and output, for those that have cycles.
        self.seasons: dict[tuple[int, int], Seasons] = {}
        adjusted = [each._replace(y=each.y.copy()) for each in series]
        for number, each in enumerate(adjusted):
            for output, y in enumerate(each.y.T):
                seen = ~np.isnan(y)
                if seasons := find_seasons(each.x[seen], y[seen], clock):
                    self.seasons[number, output] = seasons
                    y[seen] = seasons.removed(each.x[seen], y[seen])
        super().__init__(model, adjusted)

    def marginals(
        self, targets: list[np.ndarray], shares: Sequence[float], advance: Callable[[int], object] = int
    ) -> np.ndarray:
        parts = super().marginals(targets, shares, advance)
        for (number, output), seasons in self.seasons.items():
            own = parts[:, number, : len(targets[number]), output]
            own[:] = seasons.restored(targets[number], own)
        return parts

    def covariance(self, targets: list[np.ndarray]) -> np.ndarray:
        """For equally many targets of each series, as with ``samples``."""
        covariance, (means, _) = super().covariance(targets), super().marginals(targets, [])
        for (number, output), seasons in self.seasons.items():
            effect = seasons.effect(targets[number], means[number, :, output])
            covariance[number, output] *= np.outer(effect.stretch, effect.stretch)
            covariance[number, output] += effect.loadings @ effect.loadings.T
        return covariance

    def samples(self, targets: list[np.ndarray], count: int) -> np.ndarray:
        draws, (means, _) = super().samples(targets, count), super().marginals(targets, [])
        for (number, output), seasons in self.seasons.items():
            own, mean = draws[:, number, :, output], means[number, :, output]
            effect = seasons.effect(targets[number], mean)
            errors = torch.randn(count, effect.loadings.shape[1], dtype=torch.float64).numpy()
            own[:] = effect.mean + effect.stretch * (own - mean) + errors @ effect.loadings.T
        return draws
