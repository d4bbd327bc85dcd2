"""The rows to predict at: given, on a grid, ahead of a series, or in the context's own gaps."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from np_lightning.errors import OutsideTraining, UsageError, require_positive
from np_lightning.storage.units import Units
from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.columns import is_discrete, kind_of
from np_lightning.tables.description import Description, check_logged
from np_lightning.tables.encoding import as_numbers
from np_lightning.tables.gaps import check_size, taken, with_absent_rows
from np_lightning.tables.labels import labels
from np_lightning.tables.periods import written_like
from np_lightning.tables.reading import MissingColumn, Source, Table, plain, read_table
from np_lightning.tables.steps import across
from np_lightning.tables.tasks import Task, rows_by_task
from np_lightning.tables.typed_table import TypedTable


@dataclass(frozen=True)
class Targets:
    table: Table  # the cells that the result repeats
    inputs: pd.DataFrame
    rows: dict[Task, np.ndarray]  # the positions of those to predict, which have every input
    assumptions: tuple[Assumption, ...] = ()
    known: TypedTable | None = None  # if they are the context's own rows

    def select(self, positions: np.ndarray) -> "Targets":
        """Of targets with no task."""
        table = replace(self.table, cells=self.table.cells.iloc[positions])
        return Targets(table, taken(self.inputs, positions), {(): np.arange(len(positions))})


def read_targets(source: Source, description: Description, new_tasks: bool = False) -> Targets:
    """Those that have no column of the task are predicted in every task. With ``new_tasks``, any task will do."""
    task, like = description.columns.task, description.table
    try:
        table = read_table(source, [*task, *description.columns.x], like.dialect, "targets", like.separator)
    except MissingColumn as error:
        if error.column not in task:
            raise
        places = read_targets(source, description.as_one_task())
        if set(map(plain, task)) & set(map(plain, places.table.header)):
            raise
        return _in_each_task(places, description)
    if description.stated.only is not None and task:
        raise UsageError(f"The targets name their own tasks, in '{task[0]}'. Leave out --only, or that column.")
    inputs = description.read_inputs(table)
    rows = rows_by_task(table, task, inputs.notna().all(axis=1).to_numpy(), known=description.tasks)
    if unknown := [", ".join(task) for task in rows if task not in description.tasks]:
        cause = f"{like.name} has no complete row for the task '{unknown[0]}' of the targets ({len(unknown)} in all)."
        if not new_tasks:
            raise UsageError(f"{cause} Every task needs at least one context point.")
        warnings.warn(f"{cause} Those are predicted as any task of the training is.", OutsideTraining, stacklevel=3)
    return Targets(table, inputs, rows)


def _in_each_task(places: Targets, description: Description) -> Targets:
    size, tasks = len(places.inputs), description.tasks
    check_size(f"Predicting the targets in each of {len(tasks):,} tasks", size * len(tasks))
    again = np.tile(np.arange(size), len(tasks))
    cells = pd.concat([*_task_cells(description, size), taken(places.table.cells, again)], axis=1, ignore_index=True)
    table = replace(places.table, header=[*description.columns.task, *places.table.header], cells=cells)
    rows = {task: number * size + own for number, task in enumerate(tasks) for own in places.rows.values()}
    return Targets(table, taken(places.inputs, again), rows)


def in_gaps(description: Description) -> Targets:
    """The context's own rows, and those that it lacks."""
    check_logged(description.table, description.inputs, description.logged)
    whole = with_absent_rows(description)
    description.encoding.warn_of_new_labels(whole.inputs)
    is_wanted = (whole.inputs.notna().all(axis=1) & whole.outputs.isna().any(axis=1)).to_numpy()
    rows = {task: own[is_wanted[own]] for task, own in whole.labelled.items() if task in description.tasks}
    rows, assumptions = {task: own for task, own in rows.items() if len(own)}, whole.assumptions
    return Targets(whole.table, whole.inputs, rows, (*assumptions, *_about_task_inputs(description)), whole)


def on_grid(size: int, description: Description, units: Units | None = None) -> Targets:
    """``size`` values along each input, across the whole context, and every category.

    A model that was trained on whole curves completes them, so one input of numbers also spans their range.
    """
    require_positive(grid=size)
    inputs, assumptions = dict(description.inputs[description.curve_inputs].iloc[description.used].items()), []
    per_task = math.prod(column.nunique() if is_discrete(column) else size for column in inputs.values())
    check_size(f"--grid {size}", per_task * len(description.tasks))
    if units and description.is_one_series and description.time and kind_of(inputs[description.time.name]) == "numbers":
        name, axis = description.time[:2]
        low, high = (float(f"{units.x_shift[axis] + end * units.x_scale[axis]:.12g}") for end in (-2, 2))
        if low < inputs[name].min() or inputs[name].max() < high:
            inputs[name] = pd.concat([inputs[name], pd.Series([low, high])])
            finding = f"The grid spans '{name}' as the model's training did, from {low:g} to {high:g}."
            assumptions.append(Assumption("grid", finding, "--targets gives other values."))
    axes = [across(column, size, name in description.logged) for name, column in inputs.items()]
    grid = pd.MultiIndex.from_product(axes, names=list(inputs)).to_frame(index=False)
    return for_each_task(grid.iloc[np.tile(grid.index, len(description.tasks))], description, *assumptions)


def ahead(count: int, description: Description) -> Targets:
    """The next ``count`` steps of each task's own series. One that has a single row steps as the longest does."""
    require_positive(horizon=count)
    if not description.time:
        raise UsageError("--horizon continues an input of numbers or dates. For other inputs, pass --targets.")
    if not description.is_one_series:
        return _known_future(count, description, description.time.name)
    check_size(f"--horizon {count}", count * len(description.tasks))
    column, schedules, times, absent = description.inputs[description.time.name], [], [], 0
    longest = column.iloc[max(description.all_tasks.values(), key=len)]
    for task, rows in description.tasks.items():
        own = column.iloc[rows]
        if schedule := description.schedule(own):
            times.append(schedule.ahead(count))
            absent += len(schedule.absent(column.iloc[description.labelled[task]].dropna()))
        elif usual := description.schedule(longest):
            times.append((schedule := usual.starting_at(own)).ahead(count))
        else:
            raise UsageError(f"--horizon needs two values of '{column.name}' to tell a step by, or --step.")
        schedules.append(schedule)
    about = description.about_steps(column.name, schedules, absent)
    return for_each_task(pd.concat(times).to_frame(column.name), description, about)


def _known_future(count: int, description: Description, time: str) -> Targets:
    """The context's own rows at the next times after each task's last output, which give the further inputs."""
    t, is_whole, chosen = as_numbers(description.inputs[time]), description.inputs.notna().all(axis=1).to_numpy(), {}
    for task, rows in description.tasks.items():
        later = (own := description.labelled[task])[is_whole[own] & (t[own] > t[rows].max())]
        if len(times := np.unique(t[later])) < count:
            further = ", ".join(name for name in description.curve_inputs if name != time)
            raise UsageError(
                f"--horizon {count} needs the future values of {further}, and the context has them for {len(times)} "
                f"steps{f' of {task[0]!r}' if task else ''}. Add rows that have every input and no output, or pass "
                "--targets in its place."
            )
        chosen[task] = later[np.argsort(t[later], kind="stable")][: (t[later] <= times[count - 1]).sum()]
    rows, ends = np.concatenate(list(chosen.values())), np.cumsum([len(each) for each in chosen.values()])
    table = replace(description.table, cells=description.table.cells.iloc[rows])
    positions = dict(zip(chosen, np.split(np.arange(len(rows)), ends[:-1]), strict=True))
    return Targets(table, taken(description.inputs, rows), positions)


def for_each_task(inputs: pd.DataFrame, description: Description, *assumptions: Assumption) -> Targets:
    """``inputs`` has equally many rows for each task, one task after another. Each task adds its own inputs."""
    columns, size, table = description.columns, len(inputs) // len(description.tasks), description.table
    own = taken(description.inputs[description.task_inputs], _first_rows(description, size))
    inputs = pd.concat([inputs.reset_index(drop=True), own], axis=1)[columns.x]
    written = description.longitude.as_written(inputs) if description.longitude else inputs
    cells = [written_like(table[name].iloc[description.used[0]], column) for name, column in written.items()]
    cells = pd.concat([*_task_cells(description, size), *cells], axis=1, ignore_index=True)
    rows = dict(zip(description.tasks, np.arange(len(inputs)).reshape(-1, size), strict=True))
    table = Table("The targets table", [*columns.task, *columns.x], cells, table.dialect, row_word="row")
    return Targets(table, inputs, rows, (*assumptions, *_about_task_inputs(description)))


def _about_task_inputs(description: Description) -> list[Assumption]:
    return [
        Assumption(
            "task inputs", f"Each task keeps its own '{name}', which changes in none.", "--targets gives others."
        )
        for name in description.task_inputs
    ]


def _first_rows(description: Description, count: int) -> np.ndarray:
    return np.repeat([rows[0] for rows in description.tasks.values()], count)


def _task_cells(description: Description, count: int) -> list[pd.Series]:
    """The columns that name each task, ``count`` times over."""
    given = [taken(description.table[name], _first_rows(description, 1)) for name in description.columns.task]
    again = np.arange(len(description.tasks)).repeat(count)
    return [taken(labels(column) if column.dtype.kind == "O" else column, again) for column in given]
