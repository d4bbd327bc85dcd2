"""What tells a model that is learning from one that has learned only what all tasks share."""

import math
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor, distributed

from np_lightning.batch import observed_points
from np_lightning.data import TaskDataModule
from np_lightning.data.base import VAL
from np_lightning.loops.step_log import send_to_loggers
from np_lightning.models import NeuralProcess
from np_lightning.training.context_check import MAX_SWAPPED, over_swapped

LEAD = "val/lead_over_swapped_context"
#: The model predicts this share of the validation batches twice more.
SHARE_SWAPPED = 1 / 8
SIZE_GROUPS = 4


class LearningSigns(Callback):
    """At each validation, logs the lead over a swapped context, and the score by the context's size."""

    def __init__(self, data: TaskDataModule) -> None:
        self.data = data
        self._tasks: list[Tensor] = []  # for each batch, its tasks' context sizes and scores

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if isinstance(outputs, Tensor) and dataloader_idx == 0:
            sizes = observed_points(batch.yc, batch.context_mask).sum(dim=1)[batch.scored_tasks()]
            self._tasks.append(torch.stack([sizes.float().cpu(), outputs.float().cpu()]))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        ranks, self._tasks = [self._tasks] * trainer.world_size, []
        if trainer.world_size > 1:
            distributed.all_gather_object(ranks, ranks[0])
        if trainer.is_global_zero and not trainer.sanity_checking and (tasks := sum(ranks, [])):
            scalars = by_context_size(*torch.cat(tasks, dim=1).numpy())
            send_to_loggers(trainer, scalars | self._lead(pl_module, len(tasks)))

    @torch.no_grad()
    def _lead(self, model: NeuralProcess, num_batches: int) -> dict[str, float]:
        indices = range(min(math.ceil(SHARE_SWAPPED * num_batches), MAX_SWAPPED))
        origins = self.data.origins(VAL, 0)
        if origins is not None and len(np.unique(origins)) == 1:  # every context is of the same curve
            return {}
        gains = over_swapped(model, [self.data.batch(VAL, index) for index in indices])
        return {LEAD: gains["swapped"]} if gains else {}


def by_context_size(sizes: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """The mean score between the quartiles of the sizes. The validation tasks are fixed, and so are these groups."""
    if len(np.unique(sizes)) < 2:
        return {}
    limits = np.quantile(sizes, np.arange(1, SIZE_GROUPS) / SIZE_GROUPS)
    groups, digits = np.searchsorted(limits, sizes), len(f"{sizes.max():.0f}")  # zeros in front keep the tags in order
    scalars = {}
    for group in np.unique(groups):
        low, high = (f"{end(sizes[groups == group]):0{digits}.0f}" for end in (np.min, np.max))
        scalars[f"score_by_context_size/{low}_to_{high}"] = float(scores[groups == group].mean())
    return scalars
