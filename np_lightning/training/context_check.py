"""Whether a model does better than a prediction that ignores the context.

Two such predictions are tried. One is a single Gaussian for every target. The other is the model's own, given another
task's context. That catches a model which has learned only what all tasks share, such as the mean image or how
neighbouring targets go together, and can beat the Gaussian by that alone. A joint model must also beat the Gaussian by
its marginals, since a joint score can rise by how the targets go together while each one's prediction stays useless.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from np_lightning.batch import Batch
from np_lightning.data import TaskDataModule
from np_lightning.distributions import IndependentNormal
from np_lightning.distributions.marginals import as_prediction
from np_lightning.metrics import log_likelihood_per_target
from np_lightning.models import NeuralProcess
from np_lightning.records.task_scores import SplitScores
from np_lightning.runtime.seeding import seed_torch

#: A gain in log-likelihood per target that counts as none. A model that has learned anything gains ten times this.
NO_GAIN = 0.02
#: No task's gain or loss counts for more, so that one wild curve in a small test cannot condemn a useful model.
LARGEST_GAIN = 5.0
MAX_BATCHES = 256
#: The model predicts this share of the test's batches twice more, up to that many.
SHARE_SWAPPED, MAX_SWAPPED = 1 / 16, 16
OF_CONTEXT = ("xc", "yc", "context_mask", "yc_clean")


@torch.no_grad()
def check_context(model: NeuralProcess, data: TaskDataModule, kept: dict[str, SplitScores]) -> dict[str, Any]:
    """For the record. A model passes on any one split, since others may lie far outside its training."""
    found = []
    for split, tasks in kept.items():
        count = int(tasks.batch.max()) + 1
        batches = [data.batch(split, index) for index in range(min(count, MAX_BATCHES))]
        gains = {}
        is_density = "gaussian_log_likelihood" in model.scores[split]  # a probability does not compare with one
        if is_density and (constant := _constant_scores(batches, data)) is not None:
            gains["constant"] = _mean_gain(tasks.score[: len(constant)] - constant)
            if model.joint:
                gains["marginal"] = model.scores[split]["gaussian_log_likelihood"] - float(constant.mean())
        if len(np.unique(tasks.origin)) > 1:  # or every context would be of the same curve
            gains |= over_swapped(model, batches[: min(math.ceil(SHARE_SWAPPED * count), MAX_SWAPPED)])
        useless = not all(gain > NO_GAIN for gain in gains.values())
        found.append({"no_better": useless, "split": split, "gains": gains})
        if not useless:
            return found[-1]
    return found[0]


def _constant_scores(batches: list[Batch], data: TaskDataModule) -> np.ndarray | None:
    """Of each task, by one Gaussian for all targets."""
    targets = torch.cat([batch.yt.where(batch.observed(), torch.nan).flatten(0, 1) for batch in batches]).double()
    outputs = [column[~column.isnan()] for column in targets.T]
    mean, std = torch.stack([each.mean() for each in outputs]), torch.stack([each.std() for each in outputs])
    if data.units:  # standardised by the training curves, whereas a few test curves would give their own level away
        mean, std = torch.zeros_like(mean), torch.ones_like(std)
    elif not (targets.frac().abs() > 0).any() or not (std > 0).all():  # whole numbers have no density
        return None
    scores = []
    for batch in batches:
        constant = IndependentNormal(mean.expand_as(batch.yt), std.expand_as(batch.yt), batch.target_mask)
        scores.append(log_likelihood_per_target(constant.log_prob(batch.yt), batch, data.units)[batch.scored_tasks()])
    return torch.cat(scores).numpy()


def over_swapped(model: NeuralProcess, batches: list[Batch]) -> dict[str, float]:
    def scores(batch: Batch) -> Tensor:
        seed_torch(0, "context check", 0, model.device)  # a model that samples draws alike for both
        log_prob = as_prediction(model(batch), batch.target_mask).log_prob(batch.yt)
        return log_likelihood_per_target(log_prob, batch)[batch.scored_tasks()]

    was_training, gains = model.training, []
    model.eval()
    for batch in batches:
        if len(batch.xt) > 1:
            batch = model._prepared(model.transfer_batch_to_device(batch, model.device, 0))
            parts = {name: getattr(batch, name) for name in OF_CONTEXT}
            swapped = batch._replace(**{name: part.roll(1, 0) for name, part in parts.items() if part is not None})
            swapped = swapped.with_extras(**{name: part.roll(1, 0) for name, part in (batch.extras or {}).items()})
            gains.append(scores(batch) - scores(swapped))
    model.train(was_training)
    return {"swapped": _mean_gain(torch.cat(gains).cpu().numpy())} if gains else {}


def _mean_gain(gains: np.ndarray) -> float:
    """A wrong context may give no score at all, which is a gain for the right one."""
    return float(np.nan_to_num(gains, nan=LARGEST_GAIN).clip(-LARGEST_GAIN, LARGEST_GAIN).mean())
