"""The next experiments to run, by an acquisition function: the log expected improvement of a whole batch."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from np_lightning.distributions.normal import log_improvement
from np_lightning.errors import UsageError
from np_lightning.runtime.progress import progress_bar
from np_lightning.tables.description import Description
from np_lightning.tabular.predictive import Predictive
from np_lightning.tabular.predictor import Predictor

DRAWS, CHUNK, MAX_PENDING = 256, 500, 100
#: Two proposals within bounds are the same experiment if no input differs by more than this share of its range.
SAME_WITHIN = 0.01


def pending_runs(description: Description) -> pd.DataFrame:
    return description.inputs[description.outputs.isna().all(axis=1)].dropna().drop_duplicates()


def best_batch(predictor: Predictor, inputs: pd.DataFrame, sign: float, count: int, within: float) -> list[int]:
    """The places of ``count`` candidates, each the best addition to those before it. ``sign`` is 1 to maximise.

    None comes ``within`` that share of each input's range of another, or of any row of the context's table.
    Its rows with no result yet start the batch.
    """
    description = predictor.description
    (xc, yc), pending = description.points(()), pending_runs(description)[-MAX_PENDING:]
    candidates, tried = description.encode(inputs), description.encode(description.inputs.dropna())
    low, span = candidates.min(axis=0), np.ptp(np.r_[candidates, xc], axis=0).clip(1e-300)

    def differ_from(points: np.ndarray) -> np.ndarray:
        own, theirs = (torch.tensor((each - low) / span) for each in (candidates, points))
        nearest = [torch.cdist(part, theirs, torch.inf).amin(dim=1) for part in own.split(CHUNK)]
        return torch.cat(nearest).numpy() > within

    is_open = differ_from(tried)
    chosen: list[int] = []
    with progress_bar("Choosing", count, "point", enabled=count > 20) as bar:
        points = pd.concat([inputs, pending, description.inputs.iloc[description.used]], ignore_index=True)
        batch = _Batch(predictor.predict(points, keep_logs=True), len(inputs) + len(pending), sign)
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
            chosen.append(int(places[batch.log_acquisition().numpy()[places].argmax()]))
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

    def __init__(self, predictive: Predictive, count: int, sign: float) -> None:
        """Its first ``count`` rows are the points, and the others are the finished runs."""
        self.predictive, self.points, self.is_joint = predictive, np.arange(count), predictive.has_covariance
        self.mean, fitted = torch.from_numpy(sign * predictive.mean[:, 0]).tensor_split([count])
        self.variance = torch.from_numpy(predictive.stddev[:count, 0] ** 2)
        if self.is_joint:
            self.variance = torch.from_numpy(predictive.covariance(self.points[:, None], noise=False)[0, :, 0, 0])
        self.least_variance = (1e-12 * self.variance).clamp_min(1e-300)
        self.factor, self.noise = self.mean.new_empty(count, 0), self.mean.new_empty(0, DRAWS)
        # The best of the fitted values, since the best observation is partly luck.
        self.best = fitted.max().expand(DRAWS)

    def add(self, point: int) -> None:
        pairs = self.predictive.covariance(np.c_[self.points, np.full_like(self.points, point)], noise=False)
        covariance = torch.from_numpy(pairs[0, :, 0, 1]) - self.factor @ self.factor[point]
        variance = self.variance.maximum(self.least_variance)
        column = (covariance / variance[point].sqrt()).clamp(-variance.sqrt(), variance.sqrt())
        strata = torch.special.ndtri((torch.randperm(DRAWS).double() + 0.5) / DRAWS)
        self.factor, self.noise = torch.cat([self.factor, column[:, None]], 1), torch.cat([self.noise, strata[None]])
        self.variance = variance - column.square()
        self.best = self.best.maximum(self.mean[point] + self.factor[point] @ self.noise)

    def log_acquisition(self) -> Tensor:
        """The logarithm of what each point would add to the expected best, less a constant."""
        std, gains = self.variance.maximum(self.least_variance).sqrt(), []
        for rows in torch.arange(len(std)).split(CHUNK):
            z = (self.mean[rows, None] + self.factor[rows] @ self.noise - self.best) / std[rows, None]
            gains.append(std[rows].log() + log_improvement(z).logsumexp(dim=1))
        return torch.cat(gains)
