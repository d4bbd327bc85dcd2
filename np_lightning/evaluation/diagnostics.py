"""How a model fares away from its training tasks, how well it is calibrated, and its joint score.

Every score is a mean over tasks of a mean over targets, for the ``model`` and, where it is known, the ``exact`` answer.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from np_lightning.batch import Batch, full_mask, observed_mean
from np_lightning.data import TaskDataModule
from np_lightning.data.base import EVALUATION_SEED
from np_lightning.distributions import IndependentNormal, IndependentPrediction, Prediction
from np_lightning.distributions.marginals import as_prediction
from np_lightning.metrics import has_intervals, log_likelihood_per_target, share_below
from np_lightning.models import NeuralProcess
from np_lightning.runtime.seeding import stream_rng

SHIFTS, WIDTHS, CONTEXT_SIZES = (0, 0.5, 1, 2, 4, 10, 100), (1, 2, 4, 8), (3, 10, 30, 100, 300, 1000)
#: The context at width 1, which on GP draws is six points to a unit. Contexts of over twice this get fewer batches.
USUAL_CONTEXT = 24
#: The levels of the quantiles behind CRPS and the calibration curve.
LEVELS = [(step + 0.5) / 50 for step in range(50)]

Tasks = Iterable[tuple[Batch, Distribution | None]]
Scores = dict[str, Any]


class Diagnostics:
    """On the first ``num_batches`` batches of the first test split, or as many made for the purpose."""

    def __init__(self, model: NeuralProcess, data: TaskDataModule, num_batches: int) -> None:
        self.model, self.data, self.num_batches = model, data, num_batches
        # A table's batches are standardised, and its scores are in its own units.
        self.scale = torch.tensor(data.units.y_scale if data.units else [1.0])

    def shifted(self, shift: float) -> Scores | None:
        """None where the model reads further inputs, since it is not known which of those would have to move too."""
        split = self.data.test_splits[0]
        if shift and self.model.extra_inputs.among(self.data.batch(split, 0).extras):
            return None
        tasks = self._tests(split)
        return self._marginal((b._replace(xc=b.xc + shift, xt=b.xt + shift), exact) for b, exact in tasks)

    def widened(self, width: float) -> Scores | None:
        """At a constant density."""
        can_widen = self.data.stretched_batch(stream_rng(EVALUATION_SEED, "trial"), 1, 2.0) is not None
        if not can_widen or width**self.data.dim_x > 64:
            return None
        return self._stretched(round(USUAL_CONTEXT * width**self.data.dim_x), width)

    def with_context(self, size: int) -> Scores | None:
        return self._stretched(size, 1.0)

    def calibration(self) -> Scores:
        """CRPS = 2 ∫ pinball(τ) dτ over the LEVELS, and the share of targets ``below`` the quantile at each.

        It is empty for classes, which have no quantiles.
        """
        found, levels = defaultdict(list), torch.tensor(LEVELS)[:, None, None, None]
        for batch, exact in self._tests(self.data.test_splits[0]):
            y = batch.yt.where(batch.observed(), 0)
            for name, prediction in self._predictions(batch, exact):
                if not has_intervals(prediction):
                    return {}
                gaps = y - prediction.icdf(levels).cpu().float()  # [levels, B, M, dy]
                crps = 2 * self.scale * (gaps * (levels - 1.0 * (gaps < 0))).mean(dim=0, keepdim=True)
                below = share_below(prediction, y.to(prediction.mean.device), levels).cpu()
                found[name].append(observed_mean(torch.cat([crps, below]), batch.observed())[:, batch.scored_tasks()])
        means = {name: torch.cat(parts, dim=1).mean(dim=1).tolist() for name, parts in found.items()}
        return {name: {"crps": crps, "below": below} for name, (crps, *below) in means.items()}

    def joint(self, split: str) -> Scores:
        """Each target's true value joins the context of the next (Bruinsma et al., 2023), unless the model is joint."""
        found = defaultdict(list)
        for batch, exact in self._tests(split):
            steps = [batch] if self.model.joint else _one_at_a_time(batch, self.model.accepts_missing)
            total = torch.stack([self._predict(s).log_prob(s.yt.to(self.model.device)) for s in steps]).sum(dim=0).cpu()
            found["model"].append(self._per_target(total, batch))
            if exact is not None:
                found["exact"].append(
                    self._per_target(as_prediction(exact, batch.target_mask).log_prob(batch.yt), batch)
                )
        return self._means(found)

    def _tests(self, split: str) -> Tasks:
        for index in range(min(self.num_batches, self.data.num_batches(split))):
            yield self.data.batch(split, index), self.data.exact_prediction(split, index)

    def _stretched(self, size: int, width: float) -> Scores | None:
        def made(index: int) -> Any:
            return self.data.stretched_batch(stream_rng(EVALUATION_SEED, "stretched", index), size, width)

        count = math.ceil(self.num_batches * min(1, 2 * USUAL_CONTEXT * width / size))
        if (first := made(0)) is None:
            return None
        return self._marginal(chain([first], map(made, range(1, count))))

    def _marginal(self, tasks: Tasks) -> Scores:
        found = defaultdict(list)
        for batch, exact in tasks:
            for name, prediction in self._predictions(batch, exact):
                if not isinstance(prediction, IndependentPrediction) and (name == "exact" or self.model.joint):
                    prediction = IndependentNormal(prediction.mean.cpu(), prediction.stddev.cpu(), batch.target_mask)
                log_prob = prediction.log_prob(batch.yt.to(prediction.mean.device))
                found[name].append(self._per_target(log_prob.cpu(), batch))
        return self._means(found)

    def _predictions(self, batch: Batch, exact: Distribution | None) -> Iterator[tuple[str, Prediction]]:
        yield "model", self._predict(batch)
        if exact is not None:
            yield "exact", as_prediction(exact, batch.target_mask)

    @torch.no_grad()
    def _predict(self, batch: Batch) -> Prediction:
        batch = self.model._prepared(self.model.transfer_batch_to_device(batch, self.model.device, 0))
        return as_prediction(self.model(batch), batch.target_mask)

    def _per_target(self, log_prob: Tensor, batch: Batch) -> Tensor:
        return log_likelihood_per_target(log_prob, batch, self.data.units)[batch.scored_tasks()]

    def _means(self, found: dict[str, list[Tensor]]) -> Scores:
        means = {name: torch.cat(parts).mean().item() for name, parts in found.items()}
        return means | {"tasks": sum(map(len, found["model"]))}


def _one_at_a_time(batch: Batch, reads_gaps: bool) -> Iterator[Batch]:
    x, y = torch.cat([batch.xc, batch.xt], dim=1), torch.cat([batch.yc, batch.yt], dim=1)
    real = torch.cat([full_mask(batch.xc, batch.context_mask), full_mask(batch.xt, batch.target_mask)], dim=1)
    readable = real if reads_gaps else real & ~y.isnan().any(dim=-1)
    for n in range(batch.xc.shape[1], x.shape[1]):
        masks = (None, None) if readable.all() else (readable[:, :n], real[:, n, None])
        yield Batch(x[:, :n], y[:, :n], x[:, n, None], y[:, n, None], *masks)._replace(extras=batch.extras)
