"""``predict --check``: cross-validation on the context, beside simple baselines."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError, require_positive
from np_lightning.runtime.seeding import stream_rng
from np_lightning.tables.angles import turned
from np_lightning.tables.description import TimeAxis
from np_lightning.tabular.baselines import copied, least_squares, periods_to_copy
from np_lightning.tabular.predictive import Predictive, Tabulated, ends_of
from np_lightning.tabular.predictor import Place, Predictor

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
    predicted: dict[str, np.ndarray]  # by method: the mean, the lower and the upper end, [3, rows, dy]
    warned: dict[str, list[Place]]  # by most of a task's splits. The others' warnings come from splitting

    def scores(self) -> pd.DataFrame:
        rows = []
        for output, name in enumerate(self.outputs):
            known = ~np.isnan(self.truth[:, output] + self.predicted[MODEL][0, :, output])
            truth = pd.Series(self.truth[known, output])
            slack = 1e-9 * truth.abs()  # an exact fit's interval is narrower than its rounding
            for method, parts in self.predicted.items():
                mean, lower, upper = parts[:, known, output]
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


def cross_validate(predictor: Predictor, interval: float, horizon: int | None = None) -> Check:
    """Each split is a task of its own, whose label is its task's and a number."""
    description, ends = predictor.description, ends_of(interval)
    time = description.time if horizon is not None else None
    if horizon is not None:
        require_positive(horizon=horizon)
        if time is None:
            raise UsageError("--horizon needs an input of dates, or one of numbers that count in even steps.")
    contexts, held_out, baselines = {}, {}, []
    for task, rows in description.tasks.items():
        x, y = description.points(task)
        splits = list(_forward(x[:, time.axis], horizon) if time and horizon else _folds(x))
        for number, (kept, held) in enumerate(splits):
            contexts[*task, str(number)], held_out[*task, str(number)] = rows[kept], rows[held]
        if splits:
            baselines.append([_baselines(x, output, splits, ends[1], time) for output in y.T])
    if not contexts:
        raise UsageError(f"--check needs a task with more than {MIN_KEPT} different inputs.")

    rows, sizes = np.concatenate(list(held_out.values())), np.cumsum([len(each) for each in held_out.values()])
    positions = dict(zip(held_out, np.split(np.arange(len(rows)), sizes[:-1]), strict=True))
    in_splits = Predictor(predictor.model, description.with_tasks(contexts), "Checking")
    found: dict[str, Predictive] = {MODEL: in_splits.predict(description.inputs.iloc[rows], positions, ends)}
    for name in (MEAN, LINE, LAST_VALUE, LAST_CYCLE):
        if any(name in each for outputs in baselines for each in outputs):
            # Where a series has no season to copy, its last value stands in.
            by_task = [
                np.dstack([each[name if name in each else LAST_VALUE] for each in outputs]) for outputs in baselines
            ]
            mean, std, *quantiles = np.concatenate(by_task, axis=1)
            found[name] = predictor.in_own_units(Tabulated(mean, std, dict(zip(ends, quantiles, strict=True))))

    truth = description.outputs.to_numpy(dtype=float)[rows]
    predicted = {name: np.stack([each.mean, *map(each.icdf, ends)]) for name, each in found.items()}
    for output in map(description.columns.y.index, description.angles):  # an error goes the short way round
        for parts in predicted.values():
            parts[..., output] += turned(parts[0, :, output], truth[:, output] - 180) - parts[0, :, output]
    for (split, output), words in in_splits.seasons.items():
        predictor.seasons.setdefault((split[:-1], output), words)
    method = f"forecasting up to {horizon:,} steps from up to {ORIGINS} earlier ends" if time else "by cross-validation"
    return Check(method, interval, description.columns.y, truth, predicted, _usual(in_splits))


def _usual(in_splits: Predictor) -> dict[str, list[Place]]:
    splits, usual = Counter(split[:-1] for split in in_splits.description.tasks), {}
    for cause, places in in_splits.warned.items():
        counts = Counter(place._replace(task=place.task[:-1]) for place in dict.fromkeys(places))
        if often := [place for place, count in counts.items() if 2 * count > splits[place.task]]:
            usual[cause] = often
    return usual


def _baselines(
    x: np.ndarray, y: np.ndarray, splits: list[Split], upper_share: float, time: TimeAxis | None
) -> dict[str, np.ndarray]:
    """Of one output of one task, at all its held-out rows: [4, rows]. With a ``time`` axis they are forecasts."""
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
    if time is not None:
        found[LAST_VALUE] = held_out(copied, x[:, time.axis])
        shortest = min((kept & seen for kept, _ in splits), key=np.count_nonzero)
        periods = periods_to_copy(x[shortest, time.axis], y[shortest], time) if shortest.any() else []
        if copies := [held_out(copied, x[:, time.axis], period) for period in periods]:
            # Of several seasons it gets the best in hindsight, so that the comparison never flatters the model.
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


def _forward(t: np.ndarray, horizon: int) -> Iterator[Split]:
    """At least half of a series stays in each context."""
    times, step = np.unique(t, return_inverse=True)
    earliest = max(MIN_KEPT, len(times) // 2)
    for end in {max(earliest, len(times) - back * horizon) for back in range(1, ORIGINS + 1)}:
        if end < len(times):
            yield step < end, (end <= step) & (step < end + horizon)
