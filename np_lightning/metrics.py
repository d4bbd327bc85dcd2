"""Scores of a predictive distribution."""

import inspect
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.distributions import Distribution
from torchmetrics import Metric

from np_lightning.batch import Batch, full_mask, masked_mean
from np_lightning.distributions import IndependentNormal, Rescaled, as_prediction
from np_lightning.errors import UsageError
from np_lightning.units import Units

COVERAGE_PERCENTS = (50, 90, 95)
COVERAGES = tuple(f"coverage_{percent}" for percent in COVERAGE_PERCENTS)
#: The entries of a split in a record that are not a user's metrics.
OWN_SCORES = ("log_likelihood", "gaussian_log_likelihood", "rmse", *COVERAGES, "tasks", "batches", "baselines")


class TaskScores(Metric):
    """Log-likelihood per target, RMSE and the coverage of central intervals.

    ``gaussian_log_likelihood`` scores the mean and std alone, which is fair to compare with any Gaussian model.

    Each is averaged within a task and then over tasks. Pooling all targets instead would overweight the
    tasks with many targets, which are those with the least context.
    """

    full_state_update = False
    totals: Tensor
    tasks: Tensor
    #: The log-likelihood per target of each task in the last batch.
    latest: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("totals", torch.zeros(3 + len(COVERAGE_PERCENTS)), dist_reduce_fx="sum")
        self.add_state("tasks", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, prediction: Distribution, batch: Batch, units: Units | None = None) -> None:
        """With ``units``, a standardised batch is scored in the user's own."""
        scale = units.y_map(batch.yt)[1] if units else batch.yt.new_ones(())
        error = batch.yt - prediction.mean
        off_centre = (as_prediction(prediction).cdf(batch.yt) - 0.5).abs()
        covered = [off_centre <= percent / 200 for percent in COVERAGE_PERCENTS]
        per_target = torch.stack([(error * scale).square(), *covered], dim=-1).mean(dim=-2)  # [B, M, 1 + intervals]
        gaussian = IndependentNormal(prediction.mean, prediction.stddev, batch.target_mask)
        log_probs = torch.stack([prediction.log_prob(batch.yt), gaussian.log_prob(batch.yt)])
        scores = log_probs / batch.count_targets() - scale.log().sum()  # [2, B]
        per_task = torch.cat([scores.T, masked_mean(per_target, batch.target_mask)], dim=-1)
        self.totals += per_task.sum(dim=0)
        self.tasks += len(per_task)
        self.latest = per_task[:, 0]

    def compute(self) -> dict[str, Tensor]:
        log_likelihood, gaussian, squared_error, *coverages = self.totals / self.tasks
        return {
            "log_likelihood": log_likelihood,
            "gaussian_log_likelihood": gaussian,
            "rmse": squared_error.sqrt(),
            **dict(zip(COVERAGES, coverages, strict=True)),
            "tasks": self.tasks,
        }


class UserMetrics:
    """Fresh copies of a user's torchmetrics, for one split.

    One whose ``update`` has an argument ``batch`` gets ``(prediction, batch)``. Any other gets the predicted means and
    the true values of all real targets: [targets], or [targets, dy] for several outputs. All are in a table's units.
    """

    def __init__(self, metrics: Mapping[str, Metric], device: torch.device) -> None:
        self.metrics = {name: metric.clone().to(device) for name, metric in metrics.items()}

    def update(self, prediction: Distribution, batch: Batch, units: Units | None = None) -> None:
        if units and self.metrics:
            prediction = Rescaled(prediction, *units.y_map(batch.yt), batch.target_mask)
            batch = batch._replace(yc=prediction.rescaled(batch.yc), yt=prediction.rescaled(batch.yt))
        for name, metric in self.metrics.items():
            arguments: tuple = (prediction, batch)
            if "batch" not in inspect.signature(type(metric).update).parameters:
                real = full_mask(batch.xt, batch.target_mask)
                arguments = (prediction.mean[real].squeeze(-1), batch.yt[real].squeeze(-1))
            try:
                metric.update(*arguments)
            except (RuntimeError, TypeError, ValueError) as error:
                cause = " ".join(str(error).split())[:200]
                raise UsageError(f"The metric '{name}' cannot score these predictions: {cause}") from error

    def compute(self) -> dict[str, float]:
        """A metric with several values gives NAME_KEY, or NAME_0, NAME_1 and so on."""
        scores: dict[str, float] = {}
        for name, metric in self.metrics.items():
            found = metric.compute()
            if not isinstance(found, Mapping):
                found = dict(enumerate(found if isinstance(found, tuple) else torch.as_tensor(found).flatten()))
            scores |= {name if len(found) == 1 else f"{name}_{key}": float(value) for key, value in found.items()}
        return scores
