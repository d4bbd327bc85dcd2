"""``predict --check``: cross-validation on the context, beside simple baselines."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError, require_positive
from np_lightning.tables.angles import turned
from np_lightning.tables.description import Description, TimeAxis
from np_lightning.tables.steps import median_gap
from np_lightning.tables.tasks import Task
from np_lightning.tabular.baselines import copied, least_squares, periods_to_copy
from np_lightning.tabular.predictive import Predictive, Tabulated, ends_of
from np_lightning.tabular.predictor import Place, Predictor
from np_lightning.tabular.splits import MIN_KEPT, ORIGINS, Split, blocked_folds, forward, in_folds, random_folds
from np_lightning.tabular.targets import Targets

#: With no targets, coordinates are checked for a map of so many places each way.
MAP_SIZE = 15
MODEL, MEAN, LINE = "this model", "the mean", "a straight line"
LAST_VALUE, LAST_CYCLE = "the last value", "the last cycle"


class Check(NamedTuple):
    method: str  # in words
    interval: float
    outputs: list[str]
    answers: list[str]  # the outputs of yes or no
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
                rows.append(
                    {"output": name, "method": method, "held_out": len(truth), "rmse": rmse, "coverage": inside.mean()}
                )
                if name in self.answers:  # the mean is the probability of yes
                    rows[-1]["log_loss"] = -np.log(1 - np.abs(truth - mean)).mean()
        return pd.DataFrame(rows)

    def as_text(self) -> str:
        lines = [f"Checked on the context, {self.method}."]
        for name, scores in self.scores().set_index("method").groupby("output", sort=False):
            lines.append(f"{name}: {scores.held_out[MODEL]:,} held-out values")
            if scores.held_out[MODEL] and name in self.answers:
                lines.append(f"{'':19}{'Brier score':>12}{'log loss':>11}")
                lines += [f"  {row.Index:<17}{row.rmse**2:12.4f}{row.log_loss:11.4f}" for row in scores.itertuples()]
                lines.append(_verdict(scores.log_loss, "log loss"))
            elif scores.held_out[MODEL]:
                lines.append(f"{'':19}{'RMSE':>10}   in {100 * self.interval:g}% interval")
                lines += [f"  {row.Index:<17}{row.rmse:10.4g}{row.coverage:18.0%}" for row in scores.itertuples()]
                lines += self._verdicts(scores)
        return "\n".join(lines)

    def _verdicts(self, scores: pd.DataFrame) -> list[str]:
        ours, verdicts = scores.loc[MODEL], [_verdict(scores.rmse, "error")]
        if ours.coverage < self.interval - 2 * np.sqrt(self.interval * (1 - self.interval) / ours.held_out):
            verdicts.append("  Its intervals are too narrow here.")
        return verdicts


def _verdict(errors: pd.Series, name: str) -> str:
    best = errors.drop(MODEL).idxmin()
    if errors[MODEL] < 0.95 * errors[best]:
        return f"  Its {name} is {1 - errors[MODEL] / errors[best]:.0%} below that of {best}."
    return f"  It does no better here than {best}."


def cross_validate(
    predictor: Predictor, interval: float, horizon: int | None = None, targets: Targets | None = None
) -> Check:
    """Each split is a task of its own, whose label is its task's and a number."""
    description, ends = predictor.description, ends_of(interval)
    wanted = _inputs_by_task(description, targets)
    horizon = _steps_ahead(description, wanted) if horizon is None else horizon
    time, method = description.time if horizon is not None else None, "by cross-validation"
    if horizon is not None:
        require_positive(horizon=horizon)
        if time is None:
            raise UsageError("--horizon needs an input of dates, or one of numbers that count in even steps.")
    contexts, held_out, baselines = {}, {}, []
    for task, rows in description.tasks.items():
        x, y = description.points(task)
        if time and horizon:
            splits = list(forward(x[:, time.axis], horizon))
            method = f"forecasting up to {horizon:,} steps from up to {ORIGINS} earlier ends"
        elif (blocks := _blocks(description, x, wanted.get(task), fold := random_folds(x))) is not None:
            splits, kind = in_folds(blocks), "areas" if description.map_axes else "stretches"
            like = "the targets are" if targets else "a map's places are"
            method = f"holding out whole {kind}, as far from the other rows as {like}"
        else:
            splits = in_folds(fold)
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
    for (topic, name, split), words in in_splits.findings.items():
        predictor.findings.setdefault((topic, name, split[:-1]), words)
    answers = [name for name, own in description.limits.items() if own.has_two_values]
    return Check(method, interval, description.columns.y, answers, truth, predicted, _usual(in_splits))


def _inputs_by_task(description: Description, targets: Targets | None) -> dict[Task, np.ndarray]:
    if targets:
        x = description.encode(targets.inputs)
        return {task: x[rows] for task, rows in targets.rows.items() if task in description.tasks}
    x = description.x[description.used]
    grid = np.zeros((MAP_SIZE**2, x.shape[1]))
    for axis, shares in zip(description.map_axes, (np.indices([MAP_SIZE] * 2) + 0.5) / MAP_SIZE, strict=False):
        grid[:, axis] = x[:, axis].min() + shares.ravel() * np.ptp(x[:, axis])
    return dict.fromkeys(description.tasks, grid) if description.map_axes else {}


def _steps_ahead(description: Description, wanted: dict[Task, np.ndarray]) -> int | None:
    """If most targets lie beyond the end of their series."""
    time, steps = description.time, [np.zeros(0)]
    if not time or not (time.holds_dates or description.is_one_series):
        return None
    for task, x in wanted.items():
        if np.ptp(t := description.x[description.tasks[task], time.axis]) > 0:
            steps.append((x[:, time.axis] - t.max()) / median_gap(t))
    every = np.concatenate(steps)
    return max(1, round(every.max())) if 2 * (every > 0).sum() > len(every) else None


def _blocks(description: Description, x: np.ndarray, wanted: np.ndarray | None, fold: np.ndarray) -> np.ndarray | None:
    time, found = description.time, description.coordinates
    axes = description.map_axes or ([time.axis] if time and description.is_one_series else [])
    units = [1, found.aspect] if found and description.map_axes else 1
    return blocked_folds(x[:, axes] * units, wanted[:, axes] * units, fold) if axes and wanted is not None else None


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
