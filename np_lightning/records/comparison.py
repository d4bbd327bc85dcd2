"""Whether the difference between two models' scores is real."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from np_lightning.records.task_scores import SplitScores, read_task_scores
from np_lightning.runtime.seeding import stream_rng

RESAMPLES, UPPER_QUANTILE = 2000, 0.975

Seeds = Sequence[dict[str, Any]]  # one record for each


class Difference(NamedTuple):
    """The first score less the second. The other two are half-widths of 95% intervals, or None if unknown."""

    mean: float
    by_tasks: float | None
    by_seeds: float | None
    tasks: int

    @property
    def half_width(self) -> float:
        return math.hypot(self.by_tasks or 0, self.by_seeds or 0)


def difference(first: Seeds, second: Seeds, split: str) -> Difference:
    """Paired over the tasks that all have scored, if each record has its tasks' scores beside it."""
    kept = [[scores[split] for record in side if (scores := read_task_scores(record))] for side in (first, second)]
    if [len(side) for side in kept] != [len(first), len(second)]:
        a, b = (np.array([record["scores"][split]["log_likelihood"] for record in side]) for side in (first, second))
        return Difference(float(a.mean() - b.mean()), None, _by_seeds(a, b), 0)
    count = min(len(each.score) for side in kept for each in side)  # a shortened test is the start of the full one
    a, b = (np.stack([each.score[:count] for each in side]).astype(float) for side in kept)  # [seeds, tasks]
    paired = SplitScores(a.mean(axis=0) - b.mean(axis=0), kept[0][0].batch[:count])
    return Difference(float(paired.score.mean()), _by_tasks(paired), _by_seeds(a.mean(axis=1), b.mean(axis=1)), count)


def _by_tasks(paired: SplitScores) -> float:
    """Whole batches are resampled, since the tasks of one share their numbers of points.

    The bootstrap's standard error takes Student's factor, without which a few batches would give too little.
    """
    totals, sizes = np.bincount(paired.batch, paired.score), np.bincount(paired.batch)
    if (batches := len(sizes)) < 2:
        return math.inf
    drawn = _resamples(batches)
    error = np.std(drawn @ totals / (drawn @ sizes)) * math.sqrt(batches / (batches - 1))
    return float(stats.t.ppf(UPPER_QUANTILE, batches - 1) * error)


@lru_cache(maxsize=2)
def _resamples(batches: int) -> np.ndarray:
    """How often each batch is drawn: [resamples, batches]."""
    return stream_rng(0, "bootstrap").multinomial(batches, np.full(batches, 1 / batches), RESAMPLES).astype(float)


def _by_seeds(a: np.ndarray, b: np.ndarray) -> float | None:
    """Welch's interval. A side with one seed is taken to vary as the other does."""
    if len(a) == len(b) == 1:
        return None
    if min(len(a), len(b)) == 1:
        several = max(a, b, key=len)
        variance, freedom = several.var(ddof=1) * (1 + 1 / len(several)), len(several) - 1
    else:
        parts = [(side.var(ddof=1) / len(side), len(side) - 1) for side in (a, b)]
        variance = sum(part for part, _ in parts)
        freedom = variance**2 / sum(part**2 / own for part, own in parts) if variance else 1
    return float(stats.t.ppf(UPPER_QUANTILE, freedom) * math.sqrt(variance))
