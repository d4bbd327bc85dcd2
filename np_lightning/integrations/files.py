"""Predictions from a context file to an output file."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from np_lightning.data.table_file import TableFile
from np_lightning.errors import UsageError
from np_lightning.files import replacing
from np_lightning.integrations.arrays import Conditioned
from np_lightning.models import NeuralProcess
from np_lightning.progress import progress_bar

MOST_GRID_ROWS = 5_000_000
SECONDS_PER_DAY = 86_400
PARTS = ("mean", "std", "lower", "upper")
#: A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA, NUMBER = r"\s*[=+\-@]", r"\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*"

Task = tuple[str, ...]


class Columns(NamedTuple):
    task: list[str]
    x: list[str]
    y: list[str]


class Context:
    """The complete rows of a file, by task."""

    def __init__(self, file: TableFile, columns: Columns) -> None:
        self.file, self.columns = file, columns
        x, y = file.numbers(columns.x, allow_dates=True), file.numbers(columns.y)
        rows = _rows_by_task(file.labels(columns.task), np.hstack([x, y]))
        if not rows:
            raise UsageError(f"{file.path} has no row with a value in each of: {', '.join(itertools.chain(*columns))}.")
        self.points = {task: (x[own], y[own]) for task, own in rows.items()}
        self.left_out = len(x) - sum(map(len, rows.values()))


class Targets(NamedTuple):
    header: list[str]
    cells: pd.DataFrame  # text, which the output repeats
    x: np.ndarray
    rows: dict[Task, np.ndarray]  # the positions of each task's complete rows

    @classmethod
    def from_file(cls, file: TableFile, context: Context) -> "Targets":
        x = file.numbers(context.columns.x, allow_dates=True)
        rows = _rows_by_task(file.labels(context.columns.task), x)
        if rows and (differing := file.dates ^ context.file.dates):
            raise UsageError(f"The column '{differing.pop()}' holds dates in one file and numbers in the other.")
        if unknown := [", ".join(task) for task in rows if task not in context.points]:
            raise UsageError(
                f"{context.file.path} has no complete row for the task '{unknown[0]}' of {file.path} "
                f"({len(unknown)} such tasks in all). Every task needs at least one context point."
            )
        return cls(file.header, file.cells, x, rows)

    @classmethod
    def on_grid(cls, size: int, context: Context) -> "Targets":
        """``size`` values along each input, across the range of the whole context."""
        columns = context.columns
        per_task = size ** len(columns.x)
        if per_task * len(context.points) > MOST_GRID_ROWS:
            raise UsageError(
                f"--grid {size} makes {per_task * len(context.points):,} rows, and the limit is {MOST_GRID_ROWS:,}."
            )
        every_x = np.concatenate([x for x, _ in context.points.values()])
        axes = np.linspace(every_x.min(axis=0), every_x.max(axis=0), size).T
        x = np.tile(
            np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(per_task, -1), (len(context.points), 1)
        )
        text = [np.repeat(labels, per_task) for labels in zip(*context.points, strict=True)]
        for name, values in zip(columns.x, x.T, strict=True):
            dated = name in context.file.dates
            text.append(
                as_dates(values).astype(str)
                if dated
                else np.char.replace(values.astype(str), ".", context.file.decimal)
            )
        rows = dict(zip(context.points, np.arange(len(x)).reshape(-1, per_task), strict=True))
        return cls([*columns.task, *columns.x], pd.DataFrame(dict(enumerate(text)), dtype=str), x, rows)


def as_dates(days: np.ndarray) -> np.ndarray:
    return (days * SECONDS_PER_DAY).round().astype("int64").astype("datetime64[s]")


def predict_rows(model: NeuralProcess, context: Context, targets: Targets, interval: float) -> dict[str, np.ndarray]:
    """Mean, std and a central interval, each [rows, dy], with NaN in rows that lack an input."""
    parts = np.full((len(PARTS), len(targets.x), len(context.columns.y)), np.nan)
    ends = (0.5 - interval / 2, 0.5 + interval / 2)
    with progress_bar("Predicting", len(targets.rows), "task", enabled=len(targets.rows) > 1) as bar:
        for task, rows in targets.rows.items():
            parts[:, rows] = Conditioned(model, *context.points[task]).marginals(targets.x[rows], ends)
            bar.update()
    return dict(zip(PARTS, parts, strict=True))


def output_names(targets: Targets, outputs: list[str]) -> list[str]:
    names = [f"{output}_{part}" for output in outputs for part in PARTS]
    if taken := set(names) & {name.strip() for name in targets.header}:
        raise UsageError(f"The targets have a column '{min(taken)}' already, which the predictions need. Rename it.")
    return names


def write_predictions(
    path: Path, targets: Targets, names: list[str], predicted: dict[str, np.ndarray], like: TableFile
) -> None:
    """With the separator and decimal mark of the file ``like``, except that a .tsv has tabs and a .csv has none."""
    by_suffix = {".tsv": "\t", ".csv": like.separator.replace("\t", ",")}
    numbers = pd.DataFrame(np.stack(list(predicted.values()), axis=-1).reshape(len(targets.x), -1), targets.cells.index)
    table = pd.concat([targets.cells.apply(_as_text), numbers], axis=1, ignore_index=True)
    options: dict[str, Any] = {"sep": by_suffix.get(path.suffix.lower(), like.separator), "decimal": like.decimal}
    with replacing(path) as partial:
        table.to_csv(
            partial,
            header=_as_text(pd.Series(targets.header + names)).tolist(),
            index=False,
            float_format="%.12g",
            **options,
        )


def _as_text(cells: pd.Series) -> pd.Series:
    risky = cells[cells.str.match(FORMULA)]
    risky = risky[~risky.str.fullmatch(NUMBER)]
    return cells.mask(cells.index.isin(risky.index), "'" + risky)


def _rows_by_task(labels: pd.DataFrame, values: np.ndarray) -> dict[Task, np.ndarray]:
    complete = np.flatnonzero(~np.isnan(values).any(axis=1) & (labels != "").all(axis=1).to_numpy())
    if not len(labels.columns):
        return {(): complete} if len(complete) else {}
    groups = labels.iloc[complete].groupby(list(labels), sort=False).indices
    return {key if isinstance(key, tuple) else (key,): complete[rows] for key, rows in groups.items()}
