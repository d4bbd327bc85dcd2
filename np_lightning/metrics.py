"""Scores of a predictive distribution."""

import inspect
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution
from torchmetrics import Metric, SumMetric

from np_lightning.batch import Batch, observed_mean
from np_lightning.distributions import IndependentNormal, Prediction, Rescaled
from np_lightning.distributions.marginals import as_prediction
from np_lightning.distributions.supports import bounds
from np_lightning.errors import UsageError
from np_lightning.storage.units import Units

COVERAGE_PERCENTS = (50, 90, 95)
COVERAGES = tuple(f"coverage_{percent}" for percent in COVERAGE_PERCENTS)
#: The entries of a split in a record that are not a user's metrics.
OWN_SCORES = ("log_likelihood", "gaussian_log_likelihood", "rmse", *COVERAGES, "tasks", "batches", "baselines")


def log_likelihood_per_target(log_prob: Tensor, batch: Batch, units: Units | None = None) -> Tensor:
    """[B] -> [B]. With ``units``, that of a standardised batch in the user's own."""
    per_target = log_prob / batch.count_targets()
    if not units:
        return per_target
    log_scales = units.y_map(batch.yt)[1].log().expand_as(batch.yt)
    return per_target - log_scales.where(batch.observed(), 0).sum(dim=(1, 2)) / batch.count_targets()


def share_below(prediction: Prediction, y: Tensor, levels: Tensor) -> Tensor:
    """[levels, B, M, dy]: whether each value's place in its distribution, from 0 to 1, is at most each level.

    A value with a probability of its own covers a stretch of places, and counts by the share of it that is so low
    (Czado, Gneiting and Held, 2009). For a prediction that is right, the mean is then the level, also on counts.
    """
    levels, upper = levels.to(y.device).view(-1, 1, 1, 1), prediction.cdf(y)
    if prediction.is_density:
        return (upper <= levels).to(y.dtype)
    lower = prediction.cdf_below(y)
    return ((levels - lower) / (upper - lower)).clamp(0, 1).where(upper > lower, upper <= levels)


def has_intervals(prediction: Prediction) -> bool:
    """Classes have none, nor has a choice of 0 or 1."""
    _, high = bounds(prediction.support)
    is_binary = prediction.support.is_discrete and isinstance(high, int) and high == 1
    return prediction.is_ordered and not is_binary


class TaskScores(Metric):
    """Log-likelihood per target, RMSE and the coverage of central intervals.

    ``gaussian_log_likelihood`` scores the mean and std alone, which is fair to compare with any Gaussian model.

    Each is averaged within a task and then over tasks. Pooling all targets instead would overweight the
    tasks with many targets, which are those with the least context. Gaps in ``yt`` are not scored, nor is a task
    that has nothing else. A score that has no meaning for the kind of prediction is left out.
    """

    full_state_update = False
    totals: Tensor
    tasks: Tensor
    #: The log-likelihood per target of each scored task in the last batch.
    latest: Tensor
    left_out: tuple[str, ...] = ()

    def __init__(self, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.add_state("totals", torch.zeros(3 + len(COVERAGE_PERCENTS)), dist_reduce_fx="sum")
        self.add_state("tasks", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, prediction: Distribution, batch: Batch, units: Units | None = None) -> None:
        """With ``units``, a standardised batch is scored in the user's own."""
        prediction, seen = as_prediction(prediction, batch.target_mask), batch.observed()
        y, scale = batch.yt.where(seen, 0), units.y_map(batch.yt)[1] if units else 1
        gaussian = IndependentNormal(prediction.mean, prediction.stddev, batch.target_mask)
        scores = [log_likelihood_per_target(each.log_prob(batch.yt), batch, units) for each in (prediction, gaussian)]
        half_widths = torch.tensor(COVERAGE_PERCENTS) / 200
        lower, upper = share_below(prediction, y, 0.5 + torch.cat([-half_widths, half_widths])).chunk(2)
        squared_error = ((y - prediction.mean) * scale).square()
        per_task = torch.stack([*scores, observed_mean(squared_error, seen), *observed_mean(upper - lower, seen)])
        per_task = per_task[:, batch.scored_tasks()]
        self.totals += per_task.sum(dim=1)
        self.tasks += per_task.shape[1]
        self.latest = per_task[0]
        meaningful = {"gaussian_log_likelihood": prediction.is_density, "rmse": prediction.is_ordered}
        meaningful |= dict.fromkeys(COVERAGES, has_intervals(prediction))
        self.left_out = tuple(name for name, has_meaning in meaningful.items() if not has_meaning)

    def compute(self) -> dict[str, Tensor]:
        log_likelihood, gaussian, squared_error, *coverages = self.totals / self.tasks
        scores = {
            "log_likelihood": log_likelihood,
            "gaussian_log_likelihood": gaussian,
            "rmse": squared_error.sqrt(),
            **dict(zip(COVERAGES, coverages, strict=True)),
            "tasks": self.tasks,
        }
        return {name: value for name, value in scores.items() if name not in self.left_out}


class OutputScores(Metric):
    """The log-likelihood per value of each output by itself, averaged over the tasks that have targets of it."""

    full_state_update = False
    totals: Tensor
    tasks: Tensor

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = names
        for state in ("totals", "tasks"):
            self.add_state(state, torch.zeros(len(names)), dist_reduce_fx="sum")

    def update(self, prediction: Distribution, batch: Batch) -> None:
        counts, outputs = batch.observed().sum(dim=1).T, torch.arange(len(self.names), device=batch.yt.device)
        log_probs = torch.stack([prediction.log_prob(batch.yt.where(outputs == each, math.nan)) for each in outputs])
        self.totals += (log_probs / counts).where(counts > 0, 0).sum(dim=1)
        self.tasks += (counts > 0).sum(dim=1)

    def compute(self) -> dict[str, Tensor]:
        return dict(zip(self.names, self.totals / self.tasks, strict=True))


class UserMetrics:
    """Fresh copies of a user's torchmetrics, for one split.

    One whose ``update`` has an argument ``batch`` gets ``(prediction, batch)``. Any other gets the predicted means and
    the true values: [targets], or [targets, dy] for several outputs. All are in a table's units.

    Where some targets lack an output, every observed value still counts. A metric that pools the outputs gets them all
    as [values], and any other scores each output by itself.
    """

    def __init__(self, metrics: Mapping[str, Metric], device: torch.device, dim_y: int) -> None:
        self.metrics = {name: metric.clone().to(device) for name, metric in metrics.items()}
        self.of_values = [
            name for name, each in metrics.items() if "batch" not in inspect.signature(type(each).update).parameters
        ]
        self.device, self.dim_y = device, dim_y
        self.values: list[tuple[Tensor, Tensor]] = []  # kept until it is known whether any target lacks an output
        self.gaps = SumMetric().to(device)

    def update(self, prediction: Distribution, batch: Batch, units: Units | None = None) -> None:
        if units and self.metrics:
            prediction = Rescaled(
                as_prediction(prediction, batch.target_mask), *units.y_map(batch.yt), batch.target_mask
            )
            batch = batch._replace(yc=prediction.rescaled(batch.yc), yt=prediction.rescaled(batch.yt))
        for name in self.metrics:
            if name not in self.of_values:
                with _naming(name):
                    self.metrics[name].update(prediction, batch)
        if self.of_values:
            real = batch.observed().any(dim=-1)
            self.values.append((prediction.mean[real].cpu(), batch.yt[real].cpu()))

    def compute(self) -> dict[str, float]:
        """Once, on every rank. A metric with several values gives NAME_KEY, or NAME_0, NAME_1 and so on."""
        scores: dict[str, float] = {}
        if self.of_values:
            self.gaps.update(float(any(y.isnan().any() for _, y in self.values)))
        for name, metric in self.metrics.items():
            with _naming(name):
                found = self._of_values(metric) if name in self.of_values else _by_key(metric.compute())
            scores |= {name if len(found) == 1 else f"{name}_{key}": value for key, value in found.items()}
        if undefined := [name for name, value in scores.items() if not math.isfinite(value)]:
            warnings.warn(f"These metrics are not finite, and are left out: {', '.join(undefined)}.", stacklevel=1)
        return {name: value for name, value in scores.items() if name not in undefined}

    def _of_values(self, metric: Metric) -> dict[Any, float]:
        if not self.gaps.compute():
            return self._score(metric, ([part.squeeze(-1) for part in pair] for pair in self.values))
        if self._pools_outputs(metric):
            return self._score(metric, ((mean[~y.isnan()], y[~y.isnan()]) for mean, y in self.values))
        scores: dict[Any, float] = {}
        columns = getattr(metric, "num_outputs", 1)  # one that expects several gets the same output in each
        for output in range(self.dim_y):
            found = self._score(metric, (_observed(pair, output, columns) for pair in self.values))
            if list(found) == list(range(columns)):
                scores[output] = found[0]
            else:
                scores |= {f"{output}_{key}": value for key, value in found.items()}
        return scores

    def _pools_outputs(self, metric: Metric) -> bool:
        """Whether it scores made-up outputs of different sizes alike when they are given as one."""
        draws = torch.rand(2, 16, self.dim_y, generator=torch.Generator().manual_seed(0))
        made_up = (draws + 1) * torch.arange(1, self.dim_y + 1)
        try:
            apart, pooled = (self._score(metric, [pair]) for pair in (made_up.unbind(), made_up.flatten(1).unbind()))
        except (RuntimeError, TypeError, ValueError, IndexError):
            return False
        return apart.keys() == pooled.keys() and all(math.isclose(apart[k], pooled[k], rel_tol=1e-4) for k in apart)

    def _score(self, metric: Metric, pairs: Iterable[Sequence[Tensor]]) -> dict[Any, float]:
        fresh = metric.clone()
        for mean, y in pairs:
            if len(y):
                fresh.update(mean.to(self.device), y.to(self.device))
        return _by_key(fresh.compute())


def _observed(pair: tuple[Tensor, Tensor], output: int, columns: int) -> list[Tensor]:
    """The means and true values [targets, dy] of one output, where it is observed: [values] or [values, columns]."""
    seen = ~pair[1][:, output].isnan()
    return [part[seen, output, None].repeat(1, columns).squeeze(-1) for part in pair]


def _by_key(found: Any) -> dict[Any, float]:
    if not isinstance(found, Mapping):
        found = dict(enumerate(found if isinstance(found, tuple) else torch.as_tensor(found).flatten()))
    return {key: float(value) for key, value in found.items()}


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UsageError(f"The metric '{name}' cannot score these predictions: {cause}") from error
