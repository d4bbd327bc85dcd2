"""From typed columns and what the user has stated to a ``Description``."""

from dataclasses import replace

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError, suggestion
from np_lightning.tables.angles import direction_in, longitudes_in, written_from
from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.columns import is_discrete, kind_of
from np_lightning.tables.coordinates import Coordinates, coordinates_in
from np_lightning.tables.description import Description, TimeAxis, check_logged
from np_lightning.tables.encoding import Encoding, Levels, as_numbers
from np_lightning.tables.gaps import absent_steps, with_rows
from np_lightning.tables.holidays import holidays_in
from np_lightning.tables.labels import labels, spelt_like
from np_lightning.tables.limits import ends_in_a_pile, inferred_limits, stated_limits
from np_lightning.tables.reading import column_list
from np_lightning.tables.stated import NONE, Stated, TaskLabels, all_among, length_of, ranges_of
from np_lightning.tables.steps import counts_in_steps
from np_lightning.tables.tasks import Task
from np_lightning.tables.typed_table import TypedTable

NO_OUTPUT = "rows with no output"
#: The share of a series' steps that must be absent before it matters whether they were zeros.
MIN_ABSENT = 0.1


def describe(typed: TypedTable, stated: Stated, levels: Levels = None, is_trained_on: bool = False) -> Description:
    """``levels`` are each input's categories in the table that the model was trained on."""
    description = _rows_and_inputs(typed, stated, levels, is_trained_on)
    if stated.absent == "zero":
        description = _rows_and_inputs(_with_zeros(typed, description), stated, levels, is_trained_on)
    elif stated.absent is None:
        _ask_about_zeros(description)
    description = _with_outputs(description)
    return description if stated.only is None else replace(description, tasks=_only(description, stated.only))


def _rows_and_inputs(typed: TypedTable, stated: Stated, levels: Levels, is_trained_on: bool) -> Description:
    columns, inputs = typed.columns, typed.inputs
    is_usable = (inputs.notna().all(axis=1) & typed.outputs.notna().any(axis=1)).to_numpy()
    tasks = {task: rows[is_usable[rows]] for task, rows in typed.labelled.items()}
    if not (tasks := {task: rows for task, rows in tasks.items() if len(rows)}):
        raise UsageError(f"{typed.table.name} has no row with a value in each of: {', '.join(sum(columns, []))}.")
    used, assumptions = np.concatenate(list(tasks.values())), [*typed.assumptions, *_left_out(typed)]
    logged = dict.fromkeys(all_among(stated.log, [*columns.x, *columns.y], "--log"), 0.0)
    for frame in (inputs, typed.outputs):
        check_logged(typed.table, frame.iloc[used], logged)

    coordinates, longitude = coordinates_in(inputs), None
    may_cross = coordinates and coordinates.in_degrees and column_list(stated.angles) != [NONE]
    if coordinates and may_cross and (found := longitudes_in(inputs[coordinates.east])):
        longitude, inputs = found[0], found[0].unwrapped(inputs)
        assumptions.append(found[1])
    encoding, own = Encoding(inputs.iloc[used], levels), _task_inputs(typed)
    largest = inputs.iloc[max(tasks.values(), key=len)].drop(columns=own)
    time = _time_axis(largest, encoding, stated, coordinates, logged)
    if time and time.periods:
        assumptions.append(Assumption("seasonality", f"'{time.name}' has seasons of {', '.join(stated.periods)}."))
    if time and time.holidays:
        assumptions.append(Assumption("special days", f"The holidays are those of {time.holidays}."))
    return Description(
        **vars(replace(typed, inputs=inputs, assumptions=tuple(assumptions))),
        stated=stated,
        encoding=encoding,
        all_tasks=tasks,
        tasks=tasks,
        task_inputs=own,
        coordinates=coordinates,
        longitude=longitude,
        is_trained_on=is_trained_on,
        time=time,
        logged=logged,
    )


def _left_out(typed: TypedTable) -> list[Assumption]:
    total, assumptions = len(typed.inputs), []
    lacks = typed.inputs.isna().assign(**{", ".join(typed.columns.task): typed.task_numbers() < 0})
    if count := lacks.any(axis=1).sum():
        name = lacks.sum().idxmax()
        row, override = lacks[name].idxmax(), f"Fill those cells, or leave '{name}' out of --x or --task."
        cell = labels(typed.table[name].iloc[[row]]).iloc[0] if name in typed.inputs else ""
        if cell and kind_of(typed.inputs[name]) == "categories":
            override = f"--categories {name} keeps {cell!r} as a label."
        finding = f"{count:,} of {total:,} rows are left out, as {typed.place(row)} is, which has no '{name}'."
        assumptions.append(Assumption("rows left out", finding, override))
    if count := (typed.outputs.isna().all(axis=1) & ~lacks.any(axis=1)).sum():
        finding = f"{count:,} of {total:,} rows have no {' or '.join(map(repr, typed.outputs))}, and are left out."
        assumptions.append(Assumption(NO_OUTPUT, finding, "--fill predicts them."))
    return assumptions


def _task_inputs(typed: TypedTable) -> list[str]:
    """Such as an animal's diet. Tasks of one row show nothing, and some input must be left to vary."""
    if not typed.columns.task:
        return []
    numbers = typed.task_numbers()
    varies = (typed.inputs[numbers >= 0].groupby(numbers[numbers >= 0]).nunique() > 1).any()
    return list(varies.index[~varies]) if varies.any() else []


def _time_axis(
    series: pd.DataFrame, encoding: Encoding, stated: Stated, coordinates: Coordinates | None, logged: dict[str, float]
) -> TimeAxis | None:
    """The first input of dates, or the first of all if that is the only one or has stated periods.

    Otherwise it is the one with the most values among those that count in even steps. A coordinate is no time.
    """
    words = [word for word in stated.periods if word != NONE]
    dated = [name for name, column in series.items() if kind_of(column).startswith("times")]
    if dated or words or series.shape[1] == 1:
        name = (dated or list(series))[0]
    else:
        numbers = {name: np.unique(as_numbers(column)) for name, column in series.items() if not is_discrete(column)}
        even = [name for name, values in numbers.items() if counts_in_steps(values)]
        name = max(
            set(even) - set((coordinates or ())[:2]), key=lambda n: (len(numbers[n]), -even.index(n)), default=""
        )
    if stated.holidays is not None:
        holidays_in(stated.holidays, 2000, 2000)  # which refuses an unknown code
        if not dated or stated.has_no_seasons:
            raise UsageError("--holidays needs an input of dates, the weights `kernel`, and no --period none.")
    if words and (is_discrete(series[name]) or name in logged):
        raise UsageError("--period runs along the dates, or else the first input, which must be numbers without --log.")
    if not name or is_discrete(series[name]):
        return None

    times = series[name]
    periods = [length_of(word, "--period", kind_of(times) != "numbers").size for word in words]
    gaps = np.diff(np.unique(as_numbers(times)))
    for word, period in zip(words, periods, strict=True):
        if len(gaps) and kind_of(times) != "numbers" and period < gaps.min():
            raise UsageError(f"--period {word} is shorter than a step of '{name}'. Minutes are 5min, and months 5mo.")
    axis = int(np.flatnonzero(encoding.sources == encoding.names.index(name))[0])
    zone = times.dt.tz if dated else None
    return TimeAxis(name, axis, bool(dated), zone, None if stated.has_no_seasons else tuple(periods), stated.holidays)


def _ask_about_zeros(description: Description) -> None:
    """An export of sales has no row for a day without any. Its counts then pile up at 1, and none is 0."""
    if not (description.is_one_series and description.time and description.time.holds_dates):
        return
    for name, column in description.outputs.items():
        y = column.dropna().to_numpy()
        if len(y) and y.min() == 1 == column.mode().iloc[0] and (y % 1 == 0).all() and ends_in_a_pile(y):
            absent = len(absent_steps(description, as_zeros=True)[0])
            if absent > MIN_ABSENT * (absent + len(y)):
                raise UsageError(
                    f"{absent:,} steps of '{description.time.name}' have no row, and '{name}' is mostly 1 and never 0. "
                    "Pass --absent zero if those steps had none, or --absent unknown if they were not measured."
                )


def _with_zeros(typed: TypedTable, description: Description) -> TypedTable:
    if not (description.time and description.is_one_series):
        raise UsageError("--absent zero needs series along one input of dates or numbers.")
    stated = Assumption("absent rows", "A step that has no row counts as zero.")
    steps = absent_steps(description, as_zeros=True)[0]
    whole = with_rows(description, [steps], description.time.name, (*typed.assumptions, stated))
    assert whole.sources is not None
    return replace(whole, outputs=whole.outputs.mask(whole.sources["own"] < 0, 0.0, axis=0))


def _with_outputs(description: Description) -> Description:
    stated, names = description.stated, description.columns.y
    ends = ranges_of(stated.limits, names, "--limits", f"share=0:1 or sold=0:, or {NONE}")
    in_degrees, angles, limits, assumptions = all_among(stated.angles, names, "--angles"), {}, {}, []
    for name, column in description.outputs.iloc[description.used].items():
        y = column.dropna().to_numpy(dtype=float)
        found = [Assumption("angles", f"'{name}' is a direction in degrees.")] * (name in in_degrees)
        if stated.angles is None and name not in description.logged and not np.isfinite(ends.get(name, np.inf)).any():
            found = direction_in(name, y)
        if found:
            angles[name] = written_from(y)
        elif name in ends:
            limits[name], found = stated_limits(name, y, *ends[name])
        else:
            limits[name], found = inferred_limits(name, y, description.censored[name].any())
        assumptions += found
    if both := set(angles) & set(description.logged):
        raise UsageError(f"The column '{min(both)}' cannot be in both --angles and --log.")
    return replace(description, angles=angles, limits=limits, assumptions=(*description.assumptions, *assumptions))


def _only(description: Description, given: TaskLabels) -> dict[Task, np.ndarray]:
    """A task is given by its label, or by several with commas between them."""
    if not (columns := description.columns.task):
        raise UsageError("--only chooses among tasks. Name their column with --task.")
    tasks, table = {}, description.table
    for text in labels(pd.Series(given if pd.api.types.is_list_like(given) else [given])):
        words = column_list(text) if columns[1:] else [text]
        task = tuple(
            spelt_like((each[index] for each in description.tasks), pd.Series([word]), table.dialect.date_format)[0]
            for index, word in enumerate(words[: len(columns)])
        )
        if task not in description.tasks or len(words) > len(columns):
            names = [",".join(each) for each in description.tasks]
            raise UsageError(
                f"--only names '{text}', and {table.name} has no value for such a task. Its tasks run from "
                f"'{names[0]}' to '{names[-1]}'.{suggestion(text, names)}"
            )
        tasks[task] = description.tasks[task]
    if not tasks:
        raise UsageError("--only names no task.")
    return tasks
