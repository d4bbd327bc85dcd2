"""How far a score, or the difference between two, can be trusted."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from np_lightning.errors import counted
from np_lightning.records.task_scores import SplitScores, read_task_scores

UPPER_QUANTILE = 0.975

Seeds = Sequence[dict[str, Any]]  # one record for each


class Difference(NamedTuple):
    """The first score less the second. The other two are half-widths of 95% intervals, or None if unknown."""

    mean: float
    by_tasks: float | None
    by_seeds: float | None

    @property
    def half_width(self) -> float:
        return math.hypot(self.by_tasks or 0, self.by_seeds or 0)


def difference(first: Seeds, second: Seeds, split: str) -> Difference:
    """Paired over the tasks that all have scored. Each record must have its tasks' scores beside it."""
    kept = [[read_task_scores(record)[split] for record in side] for side in (first, second)]
    shortest = min((each for side in kept for each in side), key=lambda each: len(each.score))
    count = len(shortest.score)  # a shortened test is the start of the full one
    a, b = (np.stack([each.score[:count] for each in side]).astype(float) for side in kept)  # [seeds, tasks]
    paired = shortest._replace(score=a.mean(axis=0) - b.mean(axis=0))
    return unpaired(a.mean(axis=1), b.mean(axis=1))._replace(by_tasks=half_width(paired))


def unpaired(a: np.ndarray, b: np.ndarray) -> Difference:
    """From each seed's mean score alone."""
    return Difference(float(a.mean() - b.mean()), None, _by_seeds(a, b))


def half_width(tasks: SplitScores) -> float:
    """Of the 95% interval of the mean score.

    Tasks are alike in two ways: those of a batch share their numbers of points, and those of an origin their curve or
    image. The variances by each add, less that by both together, which each has counted. With few groups that sum is
    noisy, so it is never taken as less than either part.
    """
    _, origin = np.unique(tasks.origin, return_inverse=True)
    _, both = np.unique(origin * (tasks.batch.max() + 1) + tasks.batch, return_inverse=True)
    fewest = min(origin.max(), tasks.batch.max()) + 1
    if fewest < 2:
        return math.inf
    by_batch, by_origin, by_both = (_variance_of_mean(tasks.score, groups) for groups in (tasks.batch, origin, both))
    variance = max(by_batch + by_origin - by_both, by_batch, by_origin)
    return float(stats.t.ppf(UPPER_QUANTILE, fewest - 1) * math.sqrt(variance))


def size_of_test(record: dict[str, Any], split: str) -> str:
    """In words, with what is independent first."""
    tasks, found = int(record["scores"][split]["tasks"]), record.get("intervals", {}).get(split, {})
    count = found.get("origins", tasks)
    if count == tasks:
        return f"{tasks:,} tasks"
    return f"{counted(count, found['origin_name'])}, in {tasks:,} splits into context and targets"


def _variance_of_mean(scores: np.ndarray, groups: np.ndarray) -> float:
    """The jackknife's, from how far the mean moves as each group is left out."""
    sizes = np.bincount(groups)
    moves = np.bincount(groups, scores - scores.mean()) / (len(scores) - sizes)
    return float(np.square(moves).sum() * (len(sizes) - 1) / len(sizes))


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
