"""``predict --check``: cross-validation on the context, beside simple baselines."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from np_lightning.errors import Doubts, UsageError
from np_lightning.models import NeuralProcess
from np_lightning.runtime.seeding import stream_rng
from np_lightning.tabular.baselines import copied, least_squares, periods_to_copy
from np_lightning.tabular.context import Context
from np_lightning.tabular.problems import Problem, marginals
from np_lightning.tabular.seasonality.decomposition import Clock

FOLDS, ORIGINS, MIN_KEPT = 10, 3, 3
#: A context above this size gets half as many folds.
LARGE = 1000
MODEL, MEAN, LINE = "this model", "the mean", "a straight line"
LAST_VALUE, LAST_CYCLE = "the last value", "the last cycle"

#: Which rows are kept, and which are held out.
Split = tuple[np.ndarray, np.ndarray]


class Check(NamedTuple):
    method: str  # in words
    interval: float
    outputs: list[str]
    truth: np.ndarray  # [rows, dy], in the table's units
    predicted: dict[str, np.ndarray]  # by method: the mean, std, lower and upper end, [4, rows, dy]
    doubts: Doubts  # of the whole tasks, which they number

    def scores(self) -> pd.DataFrame:
        rows = []
        for output, name in enumerate(self.outputs):
            known = ~np.isnan(self.truth[:, output] + self.predicted[MODEL][0, :, output])
            truth = pd.Series(self.truth[known, output])
            slack = 1e-9 * truth.abs()  # an exact fit's interval is narrower than its rounding
            for method, parts in self.predicted.items():
                mean, _, lower, upper = parts[:, known, output]
                rmse, inside = np.sqrt(np.square(truth - mean).mean()), truth.between(lower - slack, upper + slack)
                rows.append((name, method, len(truth), rmse, inside.mean()))
        return pd.DataFrame(rows, columns=["output", "method", "held_out", "rmse", "coverage"])

    def as_text(self) -> str:
        lines = [f"Checked on the context, {self.method}."]
        for name, scores in self.scores().set_index("method").groupby("output", sort=False):
            lines.append(f"{name}: {scores.held_out[MODEL]:,} held-out values")
            if scores.held_out[MODEL]:
                lines.append(f"{'':19}{'RMSE':>10}   in {100 * self.interval:g}% interval")
                lines += [f"  {row.Index:<17}{row.rmse:10.4g}{row.coverage:18.0%}" for row in scores.itertuples()]
                lines += self._verdicts(scores)
        return "\n".join(lines)

    def _verdicts(self, scores: pd.DataFrame) -> list[str]:
        ours, best = scores.loc[MODEL], scores.rmse.drop(MODEL).idxmin()
        if ours.rmse < 0.95 * scores.rmse[best]:
            verdicts = [f"  Its error is {1 - ours.rmse / scores.rmse[best]:.0%} below that of {best}."]
        else:
            verdicts = [f"  It does no better here than {best}."]
        if ours.coverage < self.interval - 2 * np.sqrt(self.interval * (1 - self.interval) / ours.held_out):
            verdicts.append("  Its intervals are too narrow here.")
        return verdicts


def cross_validate(model: NeuralProcess, context: Context, interval: float, horizon: int | None = None) -> Check:
    problems, truths, baselines, origins = [], [], [], []
    own_units, upper_share = context.outputs.to_numpy(), 0.5 + interval / 2
    for number, (task, rows) in enumerate(context.rows.items()):
        x, y = context.points(task)
        splits = list(_forward(x, horizon) if horizon else _folds(x))
        problems += [Problem(x[kept], y[kept], x[held]) for kept, held in splits]
        origins += [(number, kept) for kept, _ in splits]
        truths += [own_units[rows[held]] for _, held in splits]
        if splits:
            clock = context.clock if horizon else None
            baselines.append([_baselines(x, output, splits, upper_share, clock) for output in y.T])
    if not problems:
        raise UsageError(f"--check needs a task with more than {MIN_KEPT} different inputs.")
    results, doubts = marginals(model, problems, context.clock, interval, "Checking")
    found = {MODEL: np.concatenate(results, axis=1)}
    for name in (MEAN, LINE, LAST_VALUE, LAST_CYCLE):
        if any(name in each for outputs in baselines for each in outputs):
            # Where a series has no cycle to copy, its last value stands in.
            by_task = [
                np.dstack([each[name if name in each else LAST_VALUE] for each in outputs]) for outputs in baselines
            ]
            found[name] = np.concatenate(by_task, axis=1)
    method = (
        f"forecasting up to {horizon:,} steps from up to {ORIGINS} earlier ends" if horizon else "by cross-validation"
    )
    predicted = {name: context.in_own_units(parts, interval) for name, parts in found.items()}
    return Check(method, interval, context.columns.y, np.concatenate(truths), predicted, _shared(doubts, origins))


def _shared(doubts: Doubts, origins: list[tuple[int, np.ndarray]]) -> Doubts:
    """Those of most of a task's splits. The others come from splitting, such as a target beyond the rows that are kept.

    ``origins`` has each split's task, and which of its rows the split keeps.
    """
    splits, shared = Counter(task for task, _ in origins), {}
    for cause, places in doubts.items():
        counts: Counter = Counter()
        for place in places:
            task, kept = origins[place["task"]]
            point = {"point": int(np.flatnonzero(kept)[place["point"]])} if "point" in place else {}
            counts[tuple((place | {"task": task} | point).items())] += 1
        if usual := [dict(key) for key, count in counts.items() if 2 * count > splits[dict(key)["task"]]]:
            shared[cause] = usual
    return shared


def _baselines(
    x: np.ndarray, y: np.ndarray, splits: list[Split], upper_share: float, clock: Clock | None
) -> dict[str, np.ndarray]:
    """Of one output of one task, at all its held-out rows: [4, rows]. With a ``clock`` they are forecasts."""
    seen = ~np.isnan(y)

    def held_out(method: Callable[..., np.ndarray], inputs: np.ndarray, *more: float) -> np.ndarray:
        parts = []
        for kept, held in splits:
            if (kept & seen).any():
                parts.append(method(inputs[kept & seen], y[kept & seen], inputs[held], upper_share, *more))
            else:
                parts.append(np.full((4, held.sum()), np.nan))
        return np.concatenate(parts, axis=1)

    found = {MEAN: held_out(least_squares, x[:, :0]), LINE: held_out(least_squares, x)}
    if clock is not None:
        found[LAST_VALUE] = held_out(copied, x[:, 0])
        shortest = min((kept & seen for kept, _ in splits), key=np.count_nonzero)
        periods = periods_to_copy(x[shortest, 0], y[shortest], clock) if shortest.any() else []
        if copies := [held_out(copied, x[:, 0], period) for period in periods]:
            # Of several cycles it gets the best in hindsight, so that the comparison never flatters the model.
            truth = np.concatenate([y[held] for _, held in splits])
            found[LAST_CYCLE] = min(copies, key=lambda parts: np.nansum(np.square(parts[0] - truth)))
    return found


def _folds(x: np.ndarray) -> Iterator[Split]:
    """Rows with the same inputs are held out together, or each would give the others away."""
    distinct, group = np.unique(x, axis=0, return_inverse=True)
    if len(distinct) > MIN_KEPT:
        count = min(len(distinct), FOLDS // 2 if len(x) > LARGE else FOLDS)
        fold = stream_rng(0, "folds").permutation(len(distinct))[group.ravel()] % count
        yield from ((fold != each, fold == each) for each in range(count))


def _forward(x: np.ndarray, horizon: int) -> Iterator[Split]:
    """At least half of a series stays in each context."""
    times, step = np.unique(x[:, 0], return_inverse=True)
    earliest = max(MIN_KEPT, len(times) // 2)
    for end in {max(earliest, len(times) - back * horizon) for back in range(1, ORIGINS + 1)}:
        if end < len(times):
            yield step < end, (end <= step) & (step < end + horizon)
