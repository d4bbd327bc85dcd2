"""Scores of a predictive distribution."""

from statistics import NormalDist

import torch
from torch import Tensor
from torch.distributions import Distribution
from torchmetrics import Metric

from np_lightning.batch import Batch, masked_mean
from np_lightning.units import Units

COVERAGE_PERCENTS = (50, 90, 95)


class TaskScores(Metric):
    """Log-likelihood per target, RMSE and the coverage of central Gaussian intervals.

    Each is averaged within a task and then over tasks. Pooling all targets instead would overweight the
    tasks with many targets, which are those with the least context.
    """

    full_state_update = False
    totals: Tensor
    tasks: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("totals", torch.zeros(2 + len(COVERAGE_PERCENTS)), dist_reduce_fx="sum")
        self.add_state("tasks", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, prediction: Distribution, batch: Batch, units: Units | None = None) -> None:
        """With ``units``, a standardised batch is scored in the user's own."""
        scale = units.y_map(batch.yt)[1] if units else batch.yt.new_ones(())
        error = (batch.yt - prediction.mean).abs()
        std = prediction.stddev
        covered = [error <= NormalDist().inv_cdf(0.5 + percent / 200) * std for percent in COVERAGE_PERCENTS]
        per_target = torch.stack([(error * scale).square(), *covered], dim=-1).mean(dim=-2)  # [B, M, 1 + intervals]
        log_likelihood = prediction.log_prob(batch.yt) / batch.num_targets - scale.log().sum()
        per_task = torch.cat([log_likelihood[:, None], masked_mean(per_target, batch.target_mask)], dim=-1)
        self.totals += per_task.sum(dim=0)
        self.tasks += len(per_task)

    def compute(self) -> dict[str, Tensor]:
        log_likelihood, squared_error, *coverages = self.totals / self.tasks
        return {
            "log_likelihood": log_likelihood,
            "rmse": squared_error.sqrt(),
            **{f"coverage_{percent}": share for percent, share in zip(COVERAGE_PERCENTS, coverages, strict=True)},
            "tasks": self.tasks,
        }
