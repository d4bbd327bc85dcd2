"""Predictions from a context file to an output file."""

import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from np_lightning.errors import OutsideTraining, UsageError
from np_lightning.integrations.encoding import Encoding, kind_of, logarithm
from np_lightning.models import NeuralProcess
from np_lightning.prediction.batches import Problem, marginals
from np_lightning.runtime.progress import progress_bar
from np_lightning.storage.files import replacing
from np_lightning.tables import steps
from np_lightning.tables.table_cells import NO_FORMAT
from np_lightning.tables.table_file import TableFile

MOST_GRID_ROWS = 5_000_000
SECONDS_PER_DAY = 86_400
#: Fewer values than this are predicted with no progress bar, and a warning names this many places.
FEWEST_WITH_A_BAR, MOST_PLACES = 2000, 5
PARTS = ("mean", "std", "lower", "upper")
#: A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA, NUMBER = r"\s*[=+\-@]", r"\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*"

Task = tuple[str, ...]


class Columns(NamedTuple):
    task: list[str]
    x: list[str]
    y: list[str]


class Context:
    """The rows of a file that have every input and some output, by task. ``points`` are as the model reads them.

    Args:
        logged: The columns to work with on a log scale.
        categories: The inputs that are labels, whatever they look like.
    """

    def __init__(
        self, file: TableFile, columns: Columns, logged: Sequence[str] = (), categories: Sequence[str] = ()
    ) -> None:
        self.file, self.columns, self.logged = file, columns, tuple(logged)
        file.drop_summary_row()
        self.inputs = pd.DataFrame({n: file.column(n, "categories" if n in categories else "any") for n in columns.x})
        self.outputs = pd.DataFrame({name: file.column(name, "numbers") for name in columns.y})
        observed = self.inputs.notna().all(axis=1) & self.outputs.notna().any(axis=1)
        self.rows = _rows_by_task(file.labels(columns.task), observed.to_numpy())
        if not self.rows:
            raise UsageError(f"{file.path} has no row with a value in each of: {', '.join(itertools.chain(*columns))}.")
        self.used = np.concatenate(list(self.rows.values()))
        self.left_out = len(observed) - len(self.used)
        self.encoding = Encoding(self.inputs.iloc[self.used], self.logged)
        file.warn_of_like_labels([*columns.task, *(n for n, c in self.inputs.items() if kind_of(c) == "categories")])

    @cached_property
    def points(self) -> dict[Task, tuple[np.ndarray, np.ndarray]]:
        x = np.full((len(self.inputs), len(self.encoding.sources)), np.nan)
        x[self.used] = self.encoding(self.inputs.iloc[self.used])
        y = np.stack([logarithm(c.to_numpy(), c) if n in self.logged else c for n, c in self.outputs.items()], axis=1)
        return {task: (x[own], y[own]) for task, own in self.rows.items()}

    def in_own_units(self, parts: np.ndarray) -> np.ndarray:
        """A mean, a std and quantiles [2 + shares, rows, dy], back from the log scale as those of a log-normal."""
        parts, logged = parts.copy(), [name in self.logged for name in self.columns.y]
        mean, std, *quantiles = parts[..., logged]
        with np.errstate(over="ignore"):
            mean = np.exp(mean + std**2 / 2)
            parts[..., logged] = [mean, mean * np.sqrt(np.expm1(std**2)), *map(np.exp, quantiles)]
        return parts

    def name_of(self, task: Task, place: dict[str, int]) -> str:
        """A place that a model has warned of, in the file's terms."""
        words = [f"task '{', '.join(task)}'"] if task else []
        words += [f"column '{self.columns.x[self.encoding.sources[place['input']]]}'"] if "input" in place else []
        words += [f"column '{self.columns.y[place['output']]}'"] if "output" in place else []
        words += [f"line {self.inputs.index[self.rows[task][place['point']]]}"] if "point" in place else []
        return ", ".join(words)


class Targets(NamedTuple):
    header: list[str]
    cells: pd.DataFrame  # text, which the output repeats
    x: np.ndarray
    rows: dict[Task, np.ndarray]  # the positions of each task's complete rows

    @classmethod
    def from_file(cls, file: TableFile, context: Context) -> "Targets":
        kinds = dict(zip(context.columns.x, context.encoding.kinds, strict=True))
        if not context.file.dates and not file.dialect.date_format:
            file.dialect = replace(file.dialect, date_format=NO_FORMAT)  # digits are numbers, as in the context
        inputs = {name: file.column(name, kind if kind == "categories" else "any") for name, kind in kinds.items()}
        x = context.encoding(pd.DataFrame(inputs))
        rows = _rows_by_task(file.labels(context.columns.task), ~np.isnan(x).any(axis=1))
        if unknown := [", ".join(task) for task in rows if task not in context.rows]:
            raise UsageError(
                f"{context.file.path} has no complete row for the task '{unknown[0]}' of {file.path} "
                f"({len(unknown)} such tasks in all). Every task needs at least one context point."
            )
        return cls(file.header, file.cells, x, rows)

    @classmethod
    def on_grid(cls, size: int, context: Context) -> "Targets":
        """``size`` values along each input, across the range of the whole context, and every category."""
        inputs = dict(context.inputs.iloc[context.used].items())
        per_task = math.prod(column.nunique() if steps.is_discrete(column) else size for column in inputs.values())
        _check_size(f"--grid {size}", per_task * len(context.rows))
        axes = {name: steps.across(column, size, name in context.logged) for name, column in inputs.items()}
        places = np.unravel_index(np.tile(np.arange(per_task), len(context.rows)), [len(a) for a in axes.values()])
        grid = {
            name: axis.iloc[at].reset_index(drop=True) for (name, axis), at in zip(axes.items(), places, strict=True)
        }
        return cls.of_inputs(pd.DataFrame(grid), list(context.rows), context)

    @classmethod
    def ahead(cls, count: int, context: Context) -> "Targets":
        """The next ``count`` steps of each task's own series."""
        (name, column), *others = context.inputs.items()
        if others or steps.is_discrete(column):
            raise UsageError("--horizon continues one input of numbers or dates. For more inputs, pass --targets.")
        _check_size(f"--horizon {count}", count * len(context.rows))
        ahead = {task: steps.onward(column.iloc[rows], count) for task, rows in context.rows.items()}
        if stepless := [context.name_of(task, {"input": 0}) for task, values in ahead.items() if values is None]:
            raise UsageError(f"--horizon needs two values to tell a step by, and there is one in {stepless[0]}.")
        return cls.of_inputs(pd.concat(ahead.values(), ignore_index=True).to_frame(name), list(ahead), context, True)

    @classmethod
    def of_inputs(
        cls, inputs: pd.DataFrame, tasks: list[Task], context: Context, bare_dates: bool = False
    ) -> "Targets":
        """Equally many rows for each task, one task after another."""
        text = [np.repeat(labels, len(inputs) // len(tasks)) for labels in zip(*tasks, strict=True)]
        text += [steps.as_text(column, context.file.decimal, bare_dates).to_numpy() for _, column in inputs.items()]
        rows = dict(zip(tasks, np.arange(len(inputs)).reshape(len(tasks), -1), strict=True))
        header = [*context.columns.task, *context.columns.x]
        return cls(header, pd.DataFrame(dict(enumerate(text)), dtype=str), context.encoding(inputs), rows)


def _check_size(option: str, rows: int) -> None:
    if rows > MOST_GRID_ROWS:
        raise UsageError(f"{option} makes {rows:,} rows, and the limit is {MOST_GRID_ROWS:,}.")


def as_dates(days: np.ndarray) -> np.ndarray:
    return (days * SECONDS_PER_DAY).round().astype("int64").astype("datetime64[s]")


def predict_rows(model: NeuralProcess, context: Context, targets: Targets, interval: float) -> dict[str, np.ndarray]:
    """Mean, std and a central interval, each [rows, dy], with NaN in rows that lack an input."""
    parts, tasks = np.full((len(PARTS), len(targets.x), len(context.columns.y)), np.nan), list(targets.rows)
    problems = [Problem(*context.points[task], targets.x[rows]) for task, rows in targets.rows.items()]
    total = sum(len(problem.xt) for problem in problems) * len(context.columns.y)
    with progress_bar("Predicting", total, "value", enabled=total >= FEWEST_WITH_A_BAR) as bar:
        results, places = marginals(model, problems, (0.5 - interval / 2, 0.5 + interval / 2), bar.update)
    for number, (rows, found) in enumerate(zip(targets.rows.values(), results, strict=True)):
        parts[:, rows] = found
        for output in np.flatnonzero(np.isnan(found[0, 0])).tolist():
            places["The context has no value to predict from, so those cells are empty."].append(
                {"task": number, "output": output}
            )
    for cause, where in places.items():
        warn_of(cause, [context.name_of(tasks[place["task"]], place) for place in where])
    return dict(zip(PARTS, context.in_own_units(parts), strict=True))


def warn_of(cause: str, places: list[str]) -> None:
    names = [name for name in dict.fromkeys(places) if name]
    more = f"; and {len(names) - MOST_PLACES:,} more" * (len(names) > MOST_PLACES)
    warnings.warn(cause + f" See {'; '.join(names[:MOST_PLACES])}{more}." * bool(names), OutsideTraining, stacklevel=3)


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
    # The csv module quotes a cell for a carriage return only if that is part of the line's end.
    if any(
        "\r" in "".join(cells) for cells in (targets.header, names, *(c.tolist() for _, c in targets.cells.items()))
    ):
        options["lineterminator"] = "\r\n"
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


def _rows_by_task(labels: pd.DataFrame, usable: np.ndarray) -> dict[Task, np.ndarray]:
    complete = np.flatnonzero(usable & (labels != "").all(axis=1).to_numpy())
    if not len(labels.columns):
        return {(): complete} if len(complete) else {}
    groups = labels.iloc[complete].groupby(list(labels), sort=False).indices
    return {key if isinstance(key, tuple) else (key,): complete[rows] for key, rows in groups.items()}
