"""``predict --check``: cross-validation on the context, beside the mean and a straight line."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.prediction.conditioning import Problem, marginals
from np_lightning.prediction.context import Context
from np_lightning.runtime.seeding import stream_rng

FOLDS, ORIGINS, FEWEST_KEPT = 10, 3, 3
#: A context above this size gets half as many folds.
LARGE = 1000
MODEL, MEAN, LINE = "this model", "the mean", "a straight line"


class Check(NamedTuple):
    method: str  # in words
    interval: float
    outputs: list[str]
    truth: np.ndarray  # [rows, dy], in the table's units
    predicted: dict[str, np.ndarray]  # by method: the mean, std, lower and upper end, [4, rows, dy]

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
    problems, truths = [], []
    for task, rows in context.rows.items():
        x, y = context.points(task)
        for kept, held in _forward(x, horizon) if horizon else _folds(x):
            problems.append(Problem(x[kept], y[kept], x[held]))
            truths.append(context.outputs.to_numpy()[rows[held]])
    if not problems:
        raise UsageError(f"--check needs a task with more than {FEWEST_KEPT} different inputs.")
    found = {MODEL: marginals(model, problems, interval, "Checking")[0]}
    for name, inputs in ((MEAN, slice(0)), (LINE, slice(None))):
        found[name] = [_least_squares(xc[:, inputs], yc, xt[:, inputs], 0.5 + interval / 2) for xc, yc, xt in problems]
    method = (
        f"forecasting up to {horizon:,} steps from up to {ORIGINS} earlier ends" if horizon else "by cross-validation"
    )
    predicted = {name: context.in_own_units(np.concatenate(parts, axis=1)) for name, parts in found.items()}
    return Check(method, interval, context.columns.y, np.concatenate(truths), predicted)


def _folds(x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows with the same inputs are held out together, or each would give the others away."""
    distinct, group = np.unique(x, axis=0, return_inverse=True)
    if len(distinct) > FEWEST_KEPT:
        count = min(len(distinct), FOLDS // 2 if len(x) > LARGE else FOLDS)
        fold = stream_rng(0, "folds").permutation(len(distinct))[group.ravel()] % count
        yield from ((fold != each, fold == each) for each in range(count))


def _forward(x: np.ndarray, horizon: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """At least half of a series stays in each context."""
    times, step = np.unique(x[:, 0], return_inverse=True)
    earliest = max(FEWEST_KEPT, len(times) // 2)
    for end in {max(earliest, len(times) - back * horizon) for back in range(1, ORIGINS + 1)}:
        if end < len(times):
            yield step < end, (end <= step) & (step < end + horizon)


def _least_squares(xc: np.ndarray, yc: np.ndarray, xt: np.ndarray, upper_share: float) -> np.ndarray:
    """[4, M, dy], with the textbook interval for a new observation."""
    parts = np.full((4, len(xt), yc.shape[1]), np.nan)
    centre, spread = xc.mean(axis=0), np.where(np.ptp(xc, axis=0) > 0, xc.std(axis=0), np.inf)
    known, asked = (np.c_[np.ones(len(x)), (x - centre) / spread] for x in (xc, xt))
    for output, y in enumerate(yc.T):
        if (seen := ~np.isnan(y)).any():
            inverse = np.linalg.pinv(known[seen], rcond=1e-9)
            weights, freedom = inverse @ y[seen], max(1, seen.sum() - round(np.sum(inverse.T * known[seen])))
            leverage = np.sum((asked @ (inverse @ inverse.T)) * asked, axis=1)
            std = np.sqrt(np.sum(np.square(y[seen] - known[seen] @ weights)) / freedom * (1 + leverage))
            mean, half = asked @ weights, stdtrit(freedom, upper_share) * std
            parts[..., output] = mean, std, mean - half, mean + half
    return parts
