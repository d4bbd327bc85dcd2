"""The observed rows of a table, by task, as a model reads them."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from np_lightning.distributions.supports import is_real_line, require_inside
from np_lightning.errors import Doubts, OutsideTraining, UsageError, suggestion
from np_lightning.models import NeuralProcess
from np_lightning.tables.columns import NO_FORMAT, is_discrete, kind_of, typed
from np_lightning.tables.encoding import Encoding, Labels
from np_lightning.tables.labels import labels, spelt_like
from np_lightning.tables.reading import (
    Dialect,
    MissingColumn,
    Names,
    Source,
    Table,
    column_list,
    plain,
    read_table,
)
from np_lightning.tables.summaries import without_summary
from np_lightning.tables.tasks import Task, rows_by_task
from np_lightning.tabular.limits import Limits
from np_lightning.tabular.seasonality.decomposition import NO_CYCLES
from np_lightning.tabular.traits import Periods, StatedLimits, clock_of, limits_of, zone_of

#: A warning names this many places.
MAX_PLACES = 5


class Columns(NamedTuple):
    task: list[str]
    x: list[str]
    y: list[str]


class Context:
    """``inputs`` and ``outputs`` are the typed columns. A task's ``rows`` have every input and some output.

    Args:
        logged: The columns to work with on a log scale.
        categories: The columns that are labels just as they are written, whatever they look like.
        levels: Each input's categories in the table that the model was trained on.
    """

    def __init__(
        self,
        table: Table,
        columns: Columns,
        logged: Sequence[str] = (),
        categories: Sequence[str] = (),
        levels: Labels = None,
    ) -> None:
        self.table, self.columns, self.logged = table, columns, tuple(logged)
        self.clock, self.limits = NO_CYCLES, [Limits()] * len(columns.y)
        inputs = {}
        for name, known in zip(columns.x, levels or [None] * len(columns.x), strict=True):
            column = typed(table, name, "categories" if known or name in categories else "any")
            inputs[name] = spelt_like(known, column) if known else column
        self.inputs = pd.DataFrame(inputs)
        self.outputs = pd.DataFrame({name: typed(table, name, "numbers") for name in columns.y})
        if durations := list(self.inputs.select_dtypes("timedelta")):
            raise UsageError(f"The column '{durations[0]}' holds durations. Make numbers of them: .dt.total_seconds()")
        observed = self.inputs.notna().all(axis=1) & self.outputs.notna().any(axis=1)
        self.rows = rows_by_task(table, columns.task, observed.to_numpy(), exact=categories)
        if not self.rows:
            raise UsageError(f"{table.name} has no row with a value in each of: {', '.join(sum(columns, []))}.")
        self.all_rows = self.rows  # also after keep_only
        self.used = np.concatenate(list(self.rows.values()))
        self.left_out = len(observed) - len(self.used)
        self.encoding = Encoding(self.inputs.iloc[self.used], self.logged, levels)
        for frame in (self.inputs, self.outputs):
            self.check_logged(table, frame.iloc[self.used])

    def read_traits(self, model: NeuralProcess, period: Periods, limits: StatedLimits) -> None:
        """Until this is called it has no cycles and no limits."""
        self.clock = clock_of(model, period, self.encoding, zone_of(self.inputs))
        self.limits = limits_of(model, limits, self.outputs.iloc[self.used])

    def keep_only(self, tasks: Any) -> None:
        """A task is given by its label, or by several with commas between them. Ranges and limits stay the table's."""
        if not self.columns.task:
            raise UsageError("--only chooses among tasks. Name their column with --task.")
        by_name = {",".join(task): task for task in self.rows}
        given = labels(pd.Series(tasks if pd.api.types.is_list_like(tasks) else [tasks]))
        self.rows = {}
        for text in given:
            name = text if len(self.columns.task) == 1 else ",".join(column_list(text))
            found = [name] if name in by_name else [each for each in by_name if plain(each) == plain(name)]
            if not found:
                raise UsageError(
                    f"--only names '{name}', and {self.table.name} has no value for such a task. Its tasks run from "
                    f"'{next(iter(by_name))}' to '{next(reversed(by_name))}'.{suggestion(name, by_name)}"
                )
            self.rows[by_name[found[0]]] = self.all_rows[by_name[found[0]]]
        if not self.rows:
            raise UsageError("--only names no task.")

    def as_one_task(self) -> "Context":
        whole = copy.copy(self)
        whole.columns = self.columns._replace(task=[])
        whole.rows = whole.all_rows = {(): self.used}
        return whole

    def points(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """x [N, dx] and y [N, dy]."""
        return self._x[self.rows[task]], self._y[self.rows[task]]

    @cached_property
    def _x(self) -> np.ndarray:
        x = np.full((len(self.inputs), len(self.encoding.sources)), np.nan)
        x[self.used] = self.encoding(self.inputs.iloc[self.used])
        return x

    @cached_property
    def _y(self) -> np.ndarray:
        y, logged = self.outputs.to_numpy(copy=True), self.outputs.columns.isin(self.logged)
        y[np.ix_(self.used, logged)] = np.log(y[np.ix_(self.used, logged)])
        return y

    def in_own_units(self, parts: np.ndarray, interval: float) -> np.ndarray:
        """A mean, a std and an interval's ends [4, rows, dy], inside the limits. Those of a log are a log-normal's."""
        parts, logged = parts.copy(), self.outputs.columns.isin(self.logged)
        mean, std, *quantiles = parts[..., logged]
        with np.errstate(over="ignore"):
            mean = np.exp(mean + std**2 / 2)
            parts[..., logged] = [mean, mean * np.sqrt(np.expm1(std**2)), *map(np.exp, quantiles)]
        ends = (0.5 - interval / 2, 0.5 + interval / 2)
        return np.dstack([limits.kept(parts[..., output], ends) for output, limits in enumerate(self.limits)])

    def check_logged(self, table: Table, frame: pd.DataFrame) -> None:
        """Of typed columns from that table."""
        for name in frame.columns.intersection(self.logged):
            if kind_of(frame[name]) != "numbers" or is_discrete(frame[name]):
                raise UsageError(f"--log needs numbers, and the column '{name}' holds others.")
            for row, value in frame[name][frame[name] <= 0].items():
                raise UsageError(
                    f"--log needs positive values, and {table.place(row)} has {value:g} in the column '{name}'."
                )

    def name_of(self, task: Task, place: dict[str, int]) -> str:
        """A place that a model has doubts of, in the table's terms."""
        words = [f"task '{', '.join(task)}'"] if task else []
        if "input" in place:
            words.append(f"column '{self.columns.x[self.encoding.sources[place['input']]]}'")
        if "output" in place:
            words.append(f"column '{self.columns.y[place['output']]}'")
        if "point" in place:
            words.append(self.table.place(self.inputs.index[self.rows[task][place["point"]]]))
        return ", ".join(words)

    def warn_of(self, doubts: Doubts, tasks: list[Task]) -> None:
        """The doubts number the ``tasks``."""
        for cause, places in doubts.items():
            names = [self.name_of(tasks[place["task"]], place) for place in places]
            names = [name for name in dict.fromkeys(names) if name]
            if len(names) > MAX_PLACES:
                names[MAX_PLACES:] = [f"and {len(names) - MAX_PLACES:,} more"]
            warnings.warn(f"{cause} See {'; '.join(names)}." if names else cause, OutsideTraining, stacklevel=4)


def read_context(
    source: Source,
    model: NeuralProcess,
    dialect: Dialect,
    task: Names | None,
    x: Names | None,
    y: Names | None,
    log: Names | None,
    categories: Names | None,
) -> Context:
    """A model that was trained on a table knows its own columns, and how to read them."""
    trained = model.trained_on["init_args"] if model.units and model.trained_on else {}
    given = {"task": task, "x": x, "y": y}
    columns = Columns(*(column_list(trained.get(key) if names is None else names) for key, names in given.items()))
    _check_columns(model, columns, trained)
    logged = [among(name, [*columns.x, *columns.y], "--log") for name in column_list(log)]
    labelled = [among(name, [*columns.x, *columns.task], "--categories") for name in column_list(categories)]
    if model.units:
        if logged:
            raise UsageError("This model works on the scale of the table that it was trained on. Leave out --log.")
        date_format = dialect.date_format or trained.get("date_format") or NO_FORMAT
        dialect = replace(dialect, date_format=date_format, missing=dialect.marks or trained.get("missing"))
    try:
        table = read_table(source, sum(columns, []), dialect, "context")
    except MissingColumn as error:
        if task is None and error.column in columns.task:
            raise UsageError(f"{error} For a single curve, pass --task ''.") from error
        raise
    context = Context(without_summary(table), columns, logged, labelled, _levels_of(model))
    _check_categories(model, context, labelled)
    _check_support(model, context)
    return context


def among(given: str, names: list[str], option: str) -> str:
    """One of ``names``, in whatever case it was given."""
    if found := [name for name in names if name == given] or [name for name in names if plain(name) == plain(given)]:
        return found[0]
    raise UsageError(f"{option} names '{given}', which is not among {', '.join(names)}.{suggestion(given, names)}")


def _levels_of(model: NeuralProcess) -> Labels:
    return model.units.x_levels if model.units else None


def _check_columns(model: NeuralProcess, columns: Columns, trained: dict) -> None:
    if not columns.x or not columns.y:
        raise UsageError("Name the input and output columns with --x and --y.")
    if both := set(columns.task) & set(columns.x):
        raise UsageError(f"The column '{min(both)}' cannot be in both --task and --x.")
    for key, names in {"x": columns.x, "y": columns.y}.items():
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"--{key} names the column '{repeated[0]}' twice.")
        order = column_list(trained.get(key))
        ours, theirs = list(map(plain, names)), list(map(plain, order))
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise UsageError(f"The model was trained with --{key} in the order {','.join(order)}.")
    takes_any_outputs = model.dim_y == 1 and not model.units
    levels = _levels_of(model)
    takes_inputs = len(columns.x) == len(levels) if levels else model.takes_inputs(len(columns.x))
    if not takes_inputs or not (takes_any_outputs or len(columns.y) == model.dim_y):
        inputs = f"up to {model.dim_x}" if model.scales_from_context else len(levels or range(model.dim_x))
        raise UsageError(
            f"The model takes {inputs} inputs and predicts {model.dim_y} outputs, not {len(columns.x)} and "
            f"{len(columns.y)}. Train one on your data with `np-lightning fit --config configs/table.yaml`."
        )


def _check_categories(model: NeuralProcess, context: Context, asked_for: list[str]) -> None:
    trained = _levels_of(model) or [None] * len(context.columns.x)
    for name, levels, known in zip(context.columns.x, context.encoding.levels, trained, strict=True):
        if levels is None or known:
            continue
        if model.units or not model.scales_from_context:
            raise UsageError(
                f"The column '{name}' holds categories, which this model cannot read. It can go in --task."
            )
        if name not in asked_for and len(levels) == len(context.used) > 2:
            raise UsageError(
                f"No text in the column '{name}' occurs twice: it starts {context.inputs[name].iloc[0]!r}. Leave it "
                "out if it names rows. Pass --date_format if it holds dates, or --categories to use it as it is."
            )
    context.encoding.check_width(model.dim_x)


def _check_support(model: NeuralProcess, context: Context) -> None:
    """Of a model of counts, classes or amounts."""
    support, owner = model.output_likelihood.support, f"the likelihood {model.output_likelihood!r}"
    if is_real_line(support):
        return
    for name, column in context.outputs.iloc[context.used].items():
        if name in context.logged:
            raise UsageError(f"This model has {owner}, which reads '{name}' as it is. Leave that out of --log.")
        values = torch.tensor(column.dropna().to_numpy())
        if (outside := ~support.check(values)).any():
            place = context.table.place(column.dropna().index[outside.numpy()][0])
            require_inside(support, values, outside, f"{context.table.name}, {place}: the column '{name}'", owner)
