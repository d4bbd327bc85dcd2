"""The next experiments to run, by the expected improvement of a whole batch."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from np_lightning.distributions.normal import log_improvement
from np_lightning.errors import UsageError, gathering_doubts
from np_lightning.mixture import covariance_of
from np_lightning.models import NeuralProcess
from np_lightning.models.queries import in_chunks
from np_lightning.runtime.progress import progress_bar
from np_lightning.tabular.conditioning import ConditionedBatch, split_outputs
from np_lightning.tabular.context import Context

DRAWS, CHUNK, MAX_PENDING = 256, 500, 100
#: Two proposals within bounds are the same experiment if no input differs by more than this share of its range.
SAME_WITHIN = 0.01


def pending_runs(context: Context) -> pd.DataFrame:
    return context.inputs[context.outputs.isna().all(axis=1)].dropna().drop_duplicates()


@torch.no_grad()
def choose(
    model: NeuralProcess, context: Context, candidates: np.ndarray, sign: float, count: int, within: float
) -> list[int]:
    """The places of ``count`` candidates, each the best addition to those before it. ``sign`` is 1 to maximise.

    None comes ``within`` that share of each input's range of another, or of any row of the context's table.
    Its rows with no result yet start the batch.
    """
    xc, yc = context.points(())
    tried = context.encoding(context.inputs.dropna())
    pending = context.encoding(pending_runs(context))[-MAX_PENDING:]
    low, span = candidates.min(axis=0), np.ptp(np.r_[candidates, xc], axis=0).clip(1e-300)

    def differ_from(points: np.ndarray) -> np.ndarray:
        own, theirs = (torch.tensor((each - low) / span) for each in (candidates, points))
        nearest = [torch.cdist(part, theirs, torch.inf).amin(dim=1) for part in own.split(CHUNK)]
        return torch.cat(nearest).numpy() > within

    is_open = differ_from(tried)
    chosen: list[int] = []
    with gathering_doubts(), progress_bar("Choosing", count, "point", enabled=count > 20) as bar:
        predict = ConditionedBatch(model, split_outputs(model, xc, yc)).predict
        batch = _Batch(predict, xc, np.r_[candidates, pending], sign)
        if count > 1 and not batch.is_joint:
            raise UsageError("This model gives no covariance, so it proposes one at a time. Pass --count 1.")
        is_safe = batch.mean[: len(candidates)].numpy() > _failure_below(sign * yc)
        if batch.is_joint:
            for place in range(len(pending)):
                batch.add(len(candidates) + place)
        for _ in range(count):
            if not is_open.any():
                raise UsageError(
                    f"Only {len(chosen)} untried experiments are left to choose from, and --count is {count}. "
                    "Lower it, or widen --bounds or --candidates."
                )
            if chosen:
                batch.add(chosen[-1])
            places = np.flatnonzero(is_open & is_safe if (is_open & is_safe).any() else is_open)
            chosen.append(int(places[batch.log_gains().numpy()[places].argmax()]))
            is_open &= differ_from(candidates[chosen[-1:]])
            bar.update()
    return chosen


def _failure_below(results: np.ndarray) -> float:
    """Tukey's outer fence, if a run lies beyond it. Improvement counts no loss, so it would gamble beside that run."""
    low, high = np.quantile(results, [0.25, 0.75])
    fence = low - 3 * (high - low)
    return fence if results.min() < fence < low else -math.inf


class _Batch:
    """Draws of the noiseless function at the points chosen so far, and what each draw implies for every other point.

    Given draw s, point i has the mean ``mean``_i + Σ_j ``factor``_ij ``noise``_js and the variance ``variance``_i.
    ``factor`` is a Cholesky factor that grows by one column for each choice, so every choice costs the same.
    """

    def __init__(self, predict: Callable, xc: np.ndarray, points: np.ndarray, sign: float) -> None:
        self.predict, self.points = predict, torch.tensor(points)
        self.is_joint = covariance_of(predict(self.points[None, :1])) is not None
        mean, covariance = self._moments(self.points[:, None])
        self.mean, self.variance = sign * mean[:, 0], covariance[:, 0, 0]
        self.least_variance = (1e-12 * self.variance).clamp_min(1e-300)
        self.factor, self.noise = self.mean.new_empty(len(points), 0), self.mean.new_empty(0, DRAWS)
        # The best of the fitted values, since the best observation is partly luck.
        self.best = (sign * self._moments(torch.tensor(xc)[:, None])[0]).max().expand(DRAWS)

    def add(self, point: int) -> None:
        pairs = torch.stack([self.points, self.points[point].expand_as(self.points)], dim=1)
        covariance = self._moments(pairs)[1][:, 0, 1] - self.factor @ self.factor[point]
        variance = self.variance.maximum(self.least_variance)
        column = (covariance / variance[point].sqrt()).clamp(-variance.sqrt(), variance.sqrt())
        strata = torch.special.ndtri((torch.randperm(DRAWS).double() + 0.5) / DRAWS)
        self.factor, self.noise = torch.cat([self.factor, column[:, None]], 1), torch.cat([self.noise, strata[None]])
        self.variance = variance - column.square()
        self.best = self.best.maximum(self.mean[point] + self.factor[point] @ self.noise)

    def log_gains(self) -> Tensor:
        """The logarithm of what each point would add to the expected best, less a constant."""
        std, gains = self.variance.maximum(self.least_variance).sqrt(), []
        for rows in torch.arange(len(std)).split(CHUNK):
            z = (self.mean[rows, None] + self.factor[rows] @ self.noise - self.best) / std[rows, None]
            gains.append(std[rows].log() + log_improvement(z).logsumexp(dim=1))
        return torch.cat(gains)

    def _moments(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        """At [K, q, dx]: means [K, q] and covariances [K, q, q]."""
        means, covariances, q = [], [], blocks.shape[1]
        for prediction, _ in in_chunks(self.predict, blocks.flatten(0, 1)[None], block=q):
            joint = covariance_of(prediction, noise=False, block=q)
            means.append(prediction.mean.reshape(-1, q))
            covariances.append((prediction.variance if joint is None else joint).reshape(-1, q, q))
        return torch.cat(means).cpu().double(), torch.cat(covariances).cpu().double()
