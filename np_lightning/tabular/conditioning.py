"""From arrays to a model and back: splitting outputs, padding tasks into a batch, and the model's own distribution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from np_lightning.errors import UsageError, WarnedPositions, collecting_warnings
from np_lightning.likelihoods import Categorical
from np_lightning.mixture import covariance_of
from np_lightning.models import NeuralProcess
from np_lightning.models.queries import in_chunks
from np_lightning.tabular.predictive import Predictive

NOT_FOR_CLASSES = (
    "This model predicts classes, which have no mean or interval. `predict` gives their probabilities, without "
    "--check, --plot or --limits."
)


class Series(NamedTuple):
    """What a model reads as one task: some ``outputs`` of the table's ``task``, at the ``points`` that have them."""

    task: int
    outputs: list[int]
    points: np.ndarray
    x: np.ndarray
    y: np.ndarray
    turning: np.ndarray | None = None  # [dx, dx], by which the model reads its inputs

    def turned(self, x: np.ndarray) -> np.ndarray:
        return x if self.turning is None else x @ self.turning


def count_classes(model: NeuralProcess) -> int:
    """Zero for a model of numbers."""
    likelihood = model.output_likelihood
    return likelihood.num_parameters if isinstance(likelihood, Categorical) else 0


def split_outputs(model: NeuralProcess, x: np.ndarray, y: np.ndarray, task: int = 0) -> list[Series]:
    """A model with one output reads each column of y apart. What is never observed makes no series."""
    every, series = list(range(y.shape[1])), []
    for outputs in [[output] for output in every] if model.dim_y == 1 else [every]:
        seen = ~np.isnan(y[:, outputs])
        lacks_a_scale = model.scales_from_context and not seen.any(axis=0).all()
        points = np.flatnonzero(seen.any(axis=1) if model.accepts_missing and not lacks_a_scale else seen.all(axis=1))
        if len(points):
            series.append(Series(task, outputs, points, x[points], y[points][:, outputs]))
    return series


class ConditionedBatch:
    """A model that has read B series. Every prediction from a table or an estimator comes from here."""

    @torch.no_grad()
    def __init__(self, model: NeuralProcess, series: list[Series]) -> None:
        self.model, self.series = model, series
        self.xc, self.mask = _padded([each.turned(each.x) for each in series])
        self.yc, _ = _padded([each.y for each in series])
        self.predict = model.condition(self.xc, self.yc, self.mask)

    def in_the_tasks_terms(self, warned: WarnedPositions) -> WarnedPositions:
        """The model counts series, and their own outputs and points."""

        def placed(position: dict[str, int]) -> dict[str, int]:
            series = self.series[position["task"]]
            own = {"output": np.array(series.outputs), "point": series.points}
            return (
                position | {"task": series.task} | {key: int(own[key][position[key]]) for key in own & position.keys()}
            )

        return {cause: list(map(placed, positions)) for cause, positions in warned.items()}


class ModelPredictive(Predictive):
    """At x [R, dx], of which each task has its ``rows``. The quantiles at ``shares`` come from the same pass."""

    def __init__(
        self, batch: ConditionedBatch, x: np.ndarray, rows: Sequence[np.ndarray], dim_y: int, shares: Sequence[float]
    ) -> None:
        self.batch, self.x, self.rows, self.dim_y = batch, x, rows, dim_y
        self.mean, self.stddev, *rest = self._marginals(shares, count_classes(batch.model))
        self._quantiles = dict(zip(shares, rest, strict=False))
        self.probabilities = np.reshape(rest[len(shares) :], (-1, *self.mean.shape))

    @torch.no_grad()
    def _marginals(self, shares: Sequence[float], classes: int = 0) -> np.ndarray:
        """The mean, the std, each quantile and each class's probability: [..., R, dy]."""
        if shares and count_classes(self.batch.model):
            raise UsageError(NOT_FOR_CLASSES)
        chunks, own_rows = [], [self.rows[each.task] for each in self.batch.series]
        xt = [each.turned(self.x[rows]) for each, rows in zip(self.batch.series, own_rows, strict=True)]
        for prediction, _ in in_chunks(self.batch.predict, *_padded(xt)):
            parts = [*map(prediction.icdf, shares), *map(prediction.probability, range(classes))]
            chunks.append(torch.stack([prediction.mean, prediction.stddev, *parts]).cpu())
        found = torch.cat(chunks, dim=2).double().numpy()
        whole = np.full((len(found), len(self.x), self.dim_y), np.nan)
        for number, (series, rows) in enumerate(zip(self.batch.series, own_rows, strict=True)):
            whole[:, rows[:, None], series.outputs] = found[:, number, : len(rows)]
        return whole

    def icdf(self, share: float) -> np.ndarray:
        if share not in self._quantiles:
            with collecting_warnings():  # which the first pass has given, as it has for the methods below
                self._quantiles[share] = self._marginals([share])[2]
        return self._quantiles[share]

    def sample(self, count: int, rows: np.ndarray) -> np.ndarray:
        batch = self.batch
        with collecting_warnings():
            draws = batch.model.sample_functions(batch.xc, batch.yc, self._for_each_series(rows), count, batch.mask)
        return np.moveaxis(self._by_output(draws.permute(1, 3, 0, 2)), 0, -1)

    @property
    @torch.no_grad()
    def has_covariance(self) -> bool:
        with collecting_warnings():
            return covariance_of(self.batch.predict(self._for_each_series(self.rows[0][:1]))) is not None

    @torch.no_grad()
    def covariance(self, blocks: np.ndarray, noise: bool = True) -> np.ndarray:
        parts, size = [], blocks.shape[1]
        with collecting_warnings():
            for prediction, _ in in_chunks(self.batch.predict, self._for_each_series(blocks.ravel()), block=size):
                if (covariance := covariance_of(prediction, noise, size)) is None:
                    raise UsageError(
                        f"A {type(self.batch.model).__name__} gives no covariance. The weights `kernel` do."
                    )
                parts.append(covariance)
        return self._by_output(torch.cat(parts, dim=2))

    def _for_each_series(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(np.stack([each.turned(self.x[rows]) for each in self.batch.series]))

    def _by_output(self, values: Tensor) -> np.ndarray:
        """Of one task: [B, each series' outputs, ...] -> [dy, ...]"""
        whole = np.full((self.dim_y, *values.shape[2:]), np.nan)
        whole[[output for each in self.batch.series for output in each.outputs]] = values.flatten(0, 1).cpu().numpy()
        return whole


def _padded(parts: list[np.ndarray]) -> tuple[Tensor, Tensor | None]:
    lengths = np.array([len(part) for part in parts])
    real = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros((*real.shape, parts[0].shape[1]))
    padded[real] = np.concatenate(parts)
    return torch.from_numpy(padded), None if real.all() else torch.from_numpy(real)
