"""Scores of a predictive distribution."""

import torch
from torch import Tensor
from torch.distributions import Distribution
from torchmetrics import Metric

from np_lightning.batch import Batch, masked_mean
from np_lightning.distributions import IndependentNormal
from np_lightning.mixture import marginal_cdf
from np_lightning.units import Units

COVERAGE_PERCENTS = (50, 90, 95)


class TaskScores(Metric):
    """Log-likelihood per target, RMSE and the coverage of central intervals.

    ``gaussian_log_likelihood`` scores the mean and std alone, which is fair to compare with any Gaussian model.

    Each is averaged within a task and then over tasks. Pooling all targets instead would overweight the
    tasks with many targets, which are those with the least context.
    """

    full_state_update = False
    totals: Tensor
    tasks: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("totals", torch.zeros(3 + len(COVERAGE_PERCENTS)), dist_reduce_fx="sum")
        self.add_state("tasks", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, prediction: Distribution, batch: Batch, units: Units | None = None) -> None:
        """With ``units``, a standardised batch is scored in the user's own."""
        scale = units.y_map(batch.yt)[1] if units else batch.yt.new_ones(())
        error = batch.yt - prediction.mean
        off_centre = (marginal_cdf(prediction, batch.yt) - 0.5).abs()
        covered = [off_centre <= percent / 200 for percent in COVERAGE_PERCENTS]
        per_target = torch.stack([(error * scale).square(), *covered], dim=-1).mean(dim=-2)  # [B, M, 1 + intervals]
        gaussian = IndependentNormal(prediction.mean, prediction.stddev, batch.target_mask)
        scores = [each.log_prob(batch.yt) / batch.num_targets - scale.log().sum() for each in (prediction, gaussian)]
        per_task = torch.cat([torch.stack(scores, dim=-1), masked_mean(per_target, batch.target_mask)], dim=-1)
        self.totals += per_task.sum(dim=0)
        self.tasks += len(per_task)

    def compute(self) -> dict[str, Tensor]:
        log_likelihood, gaussian, squared_error, *coverages = self.totals / self.tasks
        return {
            "log_likelihood": log_likelihood,
            "gaussian_log_likelihood": gaussian,
            "rmse": squared_error.sqrt(),
            **{f"coverage_{percent}": share for percent, share in zip(COVERAGE_PERCENTS, coverages, strict=True)},
            "tasks": self.tasks,
        }
