"""From arrays to a model and back: splitting outputs, padding tasks into batches, and asking in chunks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from np_lightning.errors import UsageError
from np_lightning.mixture import covariance_of
from np_lightning.models import NeuralProcess, PooledNP
from np_lightning.models.queries import in_chunks

NOT_FOR_CLASSES = (
    "This model predicts classes, which have no mean or interval. `predict` gives their probabilities, without "
    "--check, --plot or --limits."
)


class Series(NamedTuple):
    """What a model reads as one task: some ``outputs`` of a ``problem``, at the ``points`` that have them."""

    problem: int
    outputs: list[int]
    points: np.ndarray
    x: np.ndarray
    y: np.ndarray


def split_outputs(model: NeuralProcess, x: np.ndarray, y: np.ndarray, problem: int = 0) -> list[Series]:
    """A model with one output reads each column of y apart. An output that is never observed makes no series."""
    every, series = list(range(y.shape[1])), []
    for outputs in [[output] for output in every] if model.dim_y == 1 else [every]:
        seen = ~np.isnan(y[:, outputs])
        # Reading a partly observed point has to be learned, unless the model itself reads its outputs apart.
        reads_apart = model.accepts_missing and model.scales_from_context and seen.any(axis=0).all()
        reads_apart = reads_apart or isinstance(model, PooledNP)
        has_learned_it = model.dim_read > model.dim_features  # the flags of gaps, which a table with gaps gave it
        points = np.flatnonzero(seen.any(axis=1) if reads_apart or has_learned_it else seen.all(axis=1))
        if len(points):
            series.append(Series(problem, outputs, points, x[points], y[points][:, outputs]))
    return series


class ConditionedBatch:
    """A model that has read B series. Every prediction from a table or an estimator comes from here."""

    @torch.no_grad()
    def __init__(self, model: NeuralProcess, series: list[Series]) -> None:
        self.model, self.series = model, series
        self.xc, self.mask = _padded([each.x for each in series])
        self.yc, _ = _padded([each.y for each in series])
        self.predict = model.condition(self.xc, self.yc, self.mask)

    @torch.no_grad()
    def marginals(
        self, targets: list[np.ndarray], shares: Sequence[float], advance: Callable[[int], object] = int
    ) -> np.ndarray:
        """The mean, the std and each quantile at each series' targets: [2 + shares, B, M, dy].

        ``advance`` is told how many values have just been predicted.
        """
        parts = []
        for prediction, count in in_chunks(self.predict, *_padded(targets)):
            if not prediction.is_ordered:
                raise UsageError(NOT_FOR_CLASSES)
            quantiles = [prediction.icdf(share) for share in shares]
            parts.append(torch.stack([prediction.mean, prediction.stddev, *quantiles]).cpu())
            advance(count * self.model.dim_y)
        return torch.cat(parts, dim=2).double().numpy()

    @torch.no_grad()
    def covariance(self, targets: list[np.ndarray]) -> np.ndarray:
        """Of new observations: [B, dy, M, M]."""
        if (covariance := covariance_of(self.predict(*_padded(targets)))) is None:
            raise UsageError(f"A {type(self.model).__name__} gives no covariance. The weights `kernel` do.")
        return covariance.cpu().numpy()

    def samples(self, targets: list[np.ndarray], count: int) -> np.ndarray:
        """Coherent draws: [count, B, M, dy]."""
        draws = self.model.sample_functions(self.xc, self.yc, _padded(targets)[0], count, self.mask)
        return draws.cpu().double().numpy()


def _padded(parts: list[np.ndarray]) -> tuple[Tensor, Tensor | None]:
    lengths = np.array([len(part) for part in parts])
    real = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros((*real.shape, parts[0].shape[1]))
    padded[real] = np.concatenate(parts)
    return torch.from_numpy(padded), None if real.all() else torch.from_numpy(real)
