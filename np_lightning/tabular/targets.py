"""The rows to predict at, and the table of them with their predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError, require_positive
from np_lightning.models import NeuralProcess
from np_lightning.tables import steps
from np_lightning.tables.columns import decimal_mark, is_discrete, kind_of
from np_lightning.tables.gaps import Completion, taken
from np_lightning.tables.labels import labels
from np_lightning.tables.periods import written_like
from np_lightning.tables.places import is_network, named_places, place_numbers
from np_lightning.tables.reading import MissingColumn, Source, Table, plain, read_table
from np_lightning.tables.tasks import rows_by_task
from np_lightning.tables.writing import write_table
from np_lightning.tabular.context import Context
from np_lightning.tabular.new_labels import mixture_of
from np_lightning.tabular.problems import Problem, marginals

MAX_GRID_ROWS = 5_000_000
PARTS = ("mean", "std", "lower", "upper")


@dataclass
class Targets:
    """``table`` has the cells that the result repeats, and ``inputs`` its typed inputs.

    Targets that are the context's own rows have its typed outputs as ``known``, and only their gaps are predicted.
    """

    context: Context
    table: Table
    inputs: pd.DataFrame
    known: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        self.x = self.context.encoding(self.inputs)
        is_wanted = ~np.isnan(self.x).any(axis=1)
        if self.known is not None:
            is_wanted &= self.known.isna().any(axis=1).to_numpy()
        #: The positions of each task's complete rows.
        self.rows = rows_by_task(self.table, self.context.columns.task, is_wanted, known=self.context.all_rows)
        if self.known is not None:
            self.rows = {task: rows for task, rows in self.rows.items() if task in self.context.rows}
        if unknown := [", ".join(task) for task in self.rows if task not in self.context.rows]:
            raise UsageError(
                f"{self.context.table.name} has no complete row for the task '{unknown[0]}' of the targets "
                f"({len(unknown)} such tasks in all). Every task needs at least one context point."
            )
        self._new_columns(PARTS)

    def _new_columns(self, parts: Sequence[str]) -> list[str]:
        names = [f"{output}_{part}" for output in self.context.columns.y for part in parts]
        if used := set(names) & {name.strip() for name in self.table.header}:
            raise UsageError(f"The targets have a column '{min(used)}' already, which the predictions need. Rename it.")
        return names

    @classmethod
    def read(cls, source: Source, context: Context) -> "Targets":
        """Targets that have no column of the task are predicted in every task."""
        task, x, like = context.columns.task, context.columns.x, context.table
        try:
            table = read_table(source, [*task, *x], like.dialect, "targets", like.separator)
        except MissingColumn as error:
            if error.column not in task:
                raise
            places = cls.read(source, context.as_one_task())
            if set(map(plain, task)) & set(map(plain, places.table.header)):
                raise
            return places._in_each_task(context)
        if context.rows is not context.all_rows and task:
            raise UsageError(f"The targets name their own tasks, in '{task[0]}'. Leave out --only, or that column.")
        inputs = context.encoding.typed_alike(table)
        context.check_logged(table, inputs)
        context.encoding.warn_of_new_labels(inputs)
        return cls(context, table, inputs)

    def _in_each_task(self, context: Context) -> "Targets":
        size, task = len(self.x), context.columns.task
        _check_size(f"Predicting the targets in each of {len(context.rows):,} tasks", size * len(context.rows))
        rows = np.tile(np.arange(size), len(context.rows))
        cells = pd.concat([*_task_cells(context, size), taken(self.table.cells, rows)], axis=1, ignore_index=True)
        table = replace(self.table, header=[*task, *self.table.header], cells=cells)
        return Targets(context, table, taken(self.inputs, rows))

    @classmethod
    def in_gaps(cls, context: Context) -> "Targets":
        """The context's own rows. Where the tasks share their places, also those that a task has no row for."""
        places, tasks = place_numbers(context.inputs), np.full(len(context.inputs), -1)
        labelled = rows_by_task(context.table, context.columns.task, np.ones(len(tasks), bool), known=context.all_rows)
        for number, rows in enumerate(labelled.values()):
            tasks[rows] = number
        kept, wanted = np.arange(len(tasks)), np.arange(len(labelled))
        if context.rows is not context.all_rows:
            wanted = np.flatnonzero([task in context.rows for task in labelled])
            kept = kept[np.isin(tasks, wanted)]
        if not is_network(places, context.all_rows.values()):
            wanted = wanted[:0]
        _check_size(f"--fill, at {places.max() + 1:,} places,", len(wanted) * (places.max() + 1))
        whole = Completion(kept, tasks, places, named_places(context.table.cells, places), wanted)
        table = whole.table(context.table, *context.columns)
        inputs = taken(context.inputs, whole.of_place)
        context.check_logged(context.table, context.inputs)
        context.encoding.warn_of_new_labels(inputs)
        return cls(context, table, inputs, taken(context.outputs, whole.own))

    @classmethod
    def on_grid(cls, size: int, context: Context) -> "Targets":
        """``size`` values along each input, across the range of the whole context, and every category."""
        require_positive(grid=size)
        inputs = dict(context.inputs.iloc[context.used].items())
        per_task = math.prod(column.nunique() if is_discrete(column) else size for column in inputs.values())
        _check_size(f"--grid {size}", per_task * len(context.rows))
        axes = [steps.across(column, size, name in context.logged) for name, column in inputs.items()]
        grid = pd.MultiIndex.from_product(axes, names=list(inputs)).to_frame(index=False)
        return cls.for_each_task(grid.iloc[np.tile(grid.index, len(context.rows))], context)

    @classmethod
    def ahead(cls, count: int, context: Context) -> "Targets":
        """The next ``count`` steps of each task's own series."""
        require_positive(horizon=count)
        (name, column), *others = context.inputs.items()
        if others or is_discrete(column):
            raise UsageError("--horizon continues one input of numbers or dates. For more inputs, pass --targets.")
        _check_size(f"--horizon {count}", count * len(context.rows))
        ahead = {task: steps.onward(column.iloc[rows], count) for task, rows in context.rows.items()}
        if stepless := [context.name_of(task, {"input": 0}) for task, values in ahead.items() if values is None]:
            raise UsageError(f"--horizon needs two values to tell a step by, and there is one in {stepless[0]}.")
        return cls.for_each_task(pd.concat(ahead.values()).to_frame(name), context)

    @classmethod
    def for_each_task(cls, inputs: pd.DataFrame, context: Context) -> "Targets":
        """``inputs`` has equally many rows for each of the context's tasks, one task after another."""
        inputs = inputs.reset_index(drop=True)
        given = _task_cells(context, len(inputs) // len(context.rows))
        given += [written_like(context.table[name].iloc[context.used[0]], column) for name, column in inputs.items()]
        cells = pd.concat(given, axis=1, keys=[*context.columns.task, *inputs])
        return cls(context, read_table(cells, [], context.table.dialect, "targets"), inputs)

    def select(self, positions: np.ndarray, inputs: pd.DataFrame | None = None) -> "Targets":
        """Those rows, with their own inputs or with others."""
        table = replace(self.table, cells=self.table.cells.iloc[positions].reset_index(drop=True))
        inputs = self.inputs.iloc[positions] if inputs is None else inputs
        known = None if self.known is None else taken(self.known, positions)
        return Targets(self.context, table, inputs.reset_index(drop=True), known)

    def predicted_by(self, model: NeuralProcess, interval: float) -> np.ndarray:
        """The four ``PARTS``, [4, rows, dy], with NaN in rows that lack an input. It warns of the model's doubts."""
        problems = [Problem(*self.context.points(task), self.x[rows]) for task, rows in self.rows.items()]
        results, doubts = marginals(model, problems, self.context.clock, interval)
        parts, tasks = np.full((len(PARTS), len(self.x), len(self.context.columns.y)), np.nan), list(self.rows)
        for number, (rows, found) in enumerate(zip(self.rows.values(), results, strict=True)):
            parts[:, rows] = found
            for output in np.flatnonzero(np.isnan(found[0, 0])).tolist():
                cause = "The context has no value to predict from, so those cells are empty."
                doubts[cause].append({"task": number, "output": output})
        self.context.warn_of(doubts, tasks)
        parts = self.context.in_own_units(parts, interval)
        if len(known := self.context.encoding.with_known_labels(self.inputs)):
            each = self.select(known.index, known).predicted_by(model, interval)
            parts[:, known.index.unique()] = mixture_of(each, known.index, (0.5 - interval / 2, 0.5 + interval / 2))
        if self.known is not None:
            values = self.known.to_numpy()
            parts = np.where(np.isnan(values), parts, [values, np.zeros_like(values), values, values])
        return parts

    def result(self, parts: np.ndarray, out: Path | None, names: Sequence[str] = PARTS) -> pd.DataFrame:
        """The rows with their predictions, which also go to the file ``out``."""
        numbers = pd.DataFrame(parts.transpose(1, 2, 0).reshape(len(self.x), -1), self.table.cells.index)
        header = self.table.header + self._new_columns(names)
        given = pd.concat([self.table.cells, numbers], axis=1).set_axis(header, axis=1)
        typed = given.infer_objects()
        for name, column in pd.concat([self.inputs, self.known], axis=1).items():
            if kind_of(column) != "categories":
                typed.isetitem(self.table.position(name), column)
        if out:
            write_table(out, typed, given, *self._separator_and_decimal())
        return typed.reset_index(drop=True)

    def _separator_and_decimal(self) -> tuple[str, str]:
        """Those of the targets' file if it shows a separator, or else the context's."""
        table, typed = self.table, self.inputs
        if table.separator is None or len(table.header) == 1 or self.known is not None:
            table, typed = self.context.table, pd.concat([self.context.inputs, self.context.outputs], axis=1)
        has_commas = any(decimal_mark(table, name) == "," for name in typed.select_dtypes(float))
        return table.separator or ",", table.dialect.decimal or ("," if has_commas else ".")


def _task_cells(context: Context, count: int) -> list[pd.Series]:
    """The columns that name each task, ``count`` times over."""
    firsts = np.repeat([rows[0] for rows in context.rows.values()], count)
    given = [taken(context.table[name], firsts) for name in context.columns.task]
    return [labels(column) if column.dtype.kind == "O" else column for column in given]


def _check_size(option: str, rows: int) -> None:
    if rows > MAX_GRID_ROWS:
        raise UsageError(f"{option} makes {rows:,} rows, and the limit is {MAX_GRID_ROWS:,}.")
