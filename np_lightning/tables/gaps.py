"""The rows that a table lacks: a series' absent steps, a station that did not report, and a date when none did."""

from dataclasses import replace

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.columns import decimal_mark, kind_of, typed
from np_lightning.tables.description import Description
from np_lightning.tables.encoding import as_numbers
from np_lightning.tables.periods import written_like
from np_lightning.tables.reading import Table
from np_lightning.tables.steps import MIN_REPEATS, MIN_TIMES
from np_lightning.tables.tasks import rows_by_task
from np_lightning.tables.typed_table import TypedTable
from np_lightning.tables.writing import as_text

NO_ROW = -1
MAX_ROWS = 5_000_000

# Rows to add are a DataFrame. ``of_task`` and ``of_place`` are the table's rows that give each its task's cells and its
# place's, or NO_ROW. ``after`` is the row that it follows, and ``time`` a value that the table has nowhere.


def check_size(option: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise UsageError(f"{option} makes {rows:,} rows, and the limit is {MAX_ROWS:,}.")


def with_absent_rows(description: Description) -> TypedTable:
    """Its assumptions are those on which rows were added."""
    time, parts, assumptions = description.time, [], []
    if description.stations:
        parts.append(_silent_stations(description, description.stations.numbers))
        assumptions.append(description.stations.assumption)
    if time and description.is_one_series:
        name, (steps, found) = time.name, absent_steps(description)
        if parts and len(steps):  # which are at no station
            steps = steps[~steps["time"].isin(description.inputs[name])]
    elif description.stations and description.tasks is description.all_tasks:
        name, (steps, found) = description.columns.task[0], _absent_dates(description, description.stations.numbers)
    else:
        name, steps, found = "", pd.DataFrame(), []
    return with_rows(description, [*parts, steps], name, (*assumptions, *found))


def absent_steps(description: Description, as_zeros: bool = False) -> tuple[pd.DataFrame, list[Assumption]]:
    """Of series along one input. Those whose absent rows are zeros all run to the table's end."""
    assert description.time
    name, parts, schedules = description.time.name, [], []
    column = description.inputs[name].dropna()
    is_present, end = description.inputs[name].notna().to_numpy(), as_numbers(column).max() if as_zeros else None
    for task in description.tasks:
        rows = description.labelled[task][is_present[description.labelled[task]]]
        if len(rows) < MIN_TIMES and description.stated.step is None and not as_zeros:
            continue
        times = description.inputs[name].iloc[rows]
        if schedule := description.schedule(times) or description.schedule(column):
            absent = schedule.absent(times, end)
            if len(absent) and (as_zeros or description.stated.step is not None or len(absent) < times.nunique()):
                after = _preceding(times, absent)
                parts.append(pd.DataFrame({"of_task": rows[-1], "of_place": NO_ROW, "after": after, "time": absent}))
                schedules.append(schedule)
                check_size(f"A step of {schedule.words}", len(parts) * len(absent))
    if not parts:
        return pd.DataFrame(), []
    return pd.concat(parts), [description.about_steps(name, schedules, sum(map(len, parts)))]


def _preceding(times: pd.Series, absent: pd.Series) -> np.ndarray:
    """The row that each absent time follows: its neighbour if the rows are in order, and else the last."""
    known, new = as_numbers(times), as_numbers(absent)
    for sign in (1, -1):
        if (np.diff(sign * known) >= 0).all():  # a little more than the row, so that the new ones are in order too
            return times.index[np.searchsorted(sign * known, sign * new) - 1] + np.linspace(0.1, 0.9, len(new))[::sign]
    return np.full(len(new), times.index[-1])


def _silent_stations(description: Description, stations: np.ndarray) -> pd.DataFrame:
    """Each follows its task's other rows if those stand together, and otherwise comes at the end."""
    tasks, count = description.task_numbers(), stations.max() + 1
    wanted = np.arange(len(description.labelled))
    if description.tasks is not description.all_tasks:
        wanted = wanted[[task in description.tasks for task in description.labelled]]
    check_size(f"--fill, at {count:,} places,", len(wanted) * count)
    every = pd.MultiIndex.from_product([wanted, range(count)], names=["task", "station"])
    absent = every[~every.isin(pd.MultiIndex.from_arrays([tasks, stations]))].to_frame(index=False)
    of_task, of_place = _last_rows(tasks)[absent["task"]], _station_rows(description, stations)[absent["station"]]
    stand_together = (np.diff(tasks[tasks >= 0]) != 0).sum() == tasks.max()
    rows = pd.DataFrame(
        {"of_task": of_task, "of_place": of_place, "after": of_task + (not stand_together) * len(tasks)}
    )

    # A row that lacks its task or part of its place is one of those that agree with what it has.
    keys = description.inputs[description.curve_inputs].set_axis(range(len(description.curve_inputs)), axis=1)
    asked = pd.concat([absent, keys.iloc[of_place].reset_index(drop=True)], axis=1)
    own = pd.concat([pd.DataFrame({"task": tasks, "station": stations}).replace(-1, np.nan), keys], axis=1)
    own = own[(tasks < 0) | (stations < 0)]
    for _, alike in own.groupby([own[key].isna() for key in own]):
        if known := [key for key in alike if alike[key].notna().all()]:
            both = pd.concat([asked[known], alike[known]], ignore_index=True).groupby(known).ngroup().to_numpy()
            lacking, there = (np.bincount(part + 1, minlength=len(both) + 1) for part in np.split(both, [len(asked)]))
            is_absent = (lacking > there)[both[: len(asked)] + 1]
            rows, asked = rows[is_absent], asked[is_absent]
    return rows


def _absent_dates(description: Description, stations: np.ndarray) -> tuple[pd.DataFrame, list[Assumption]]:
    """Every station, on each date that the tasks skip."""
    name, dates = description.columns.task[0], task_dates(description)
    if dates is None or not (schedule := description.schedule(dates := dates.dropna())):
        return pd.DataFrame(), []
    absent, places = schedule.absent(dates), _station_rows(description, stations)
    if not len(absent) or description.stated.step is None and not max(len(absent), MIN_REPEATS) < len(dates):
        return pd.DataFrame(), []
    check_size(f"A step of {schedule.words}", len(absent) * len(places))
    rows = pd.DataFrame({"of_task": NO_ROW, "after": _preceding(dates, absent), "time": absent})
    rows = rows.merge(pd.DataFrame({"of_place": places}), how="cross")
    return rows, [description.about_steps(name, [schedule], len(absent))]


def task_dates(whole: TypedTable) -> pd.Series | None:
    """If one column of dates tells the tasks apart. The index has each task's last row."""
    if len(whole.columns.task) != 1:
        return None
    ends = _last_rows(whole.task_numbers())
    try:
        dates = typed(
            replace(whole.table, cells=whole.table.cells.iloc[ends].set_axis(ends)),
            whole.columns.task[0],
            "numbers or dates",
        )
    except UsageError:  # the tasks have names
        return None
    return dates if kind_of(dates).startswith("times") else None


def _last_rows(numbers: np.ndarray) -> np.ndarray:
    """Of each number from 0 up."""
    return pd.Series(range(len(numbers))).groupby(numbers).max().drop(-1, errors="ignore").to_numpy()


def _station_rows(description: Description, stations: np.ndarray) -> np.ndarray:
    """Each station's last row, among those that have every input if any has."""
    is_whole = description.inputs[description.curve_inputs].notna().all(axis=1).to_numpy()
    return _last_rows(np.where(is_whole | ~np.isin(stations, stations[is_whole]), stations, -1))


def with_rows(
    description: Description, parts: list[pd.DataFrame], time: str, assumptions: tuple[Assumption, ...]
) -> TypedTable:
    """An added row also gets what describes its place or its task, such as a station's name."""
    table, columns, own = description.table, description.columns, np.arange(len(description.inputs))
    rows = pd.DataFrame({"own": own, "of_task": own, "of_place": own, "after": own})
    if description.tasks is not description.all_tasks:
        rows = rows.iloc[np.sort(np.concatenate([description.labelled[task] for task in description.tasks]))]
    rows = pd.concat([rows, *(part.assign(own=NO_ROW) for part in parts if len(part))])
    rows = rows.sort_values("after", kind="stable", ignore_index=True)
    sources = {table.position(name): "of_place" for name in description.curve_inputs}
    sources |= {table.position(name): "of_task" for name in (*columns.task, *description.task_inputs)}
    sources |= {table.position(name): "own" for name in columns.y}
    groups = {"of_task": description.task_numbers()}
    if description.stations:
        groups = {"of_place": description.stations.numbers} | groups
    cells = {
        position: taken(column, rows[sources[position]] if position in sources else _source_of(column, rows, groups))
        for position, column in table.cells.items()
    }
    inputs = {name: taken(column, rows[sources[table.position(name)]]) for name, column in description.inputs.items()}
    if "time" in rows:
        is_new = rows["time"].notna()
        cells[table.position(time)] = _with_cells(cells[table.position(time)], rows["time"][is_new], table, time)
        if time in inputs:
            inputs[time] = inputs[time].where(~is_new, rows["time"])
    lines = table.cells.index[rows[["own", "of_task", "of_place"]].max(axis=1)]
    table = replace(table, cells=pd.DataFrame(cells).set_axis(lines))
    labelled = rows_by_task(replace(table, cells=pd.DataFrame(cells)), columns.task, known=description.labelled)
    outputs, censored = taken(description.outputs, rows["own"]), taken(description.censored, rows["own"])
    censored = censored.fillna(False).astype(bool)
    return TypedTable(table, columns, pd.DataFrame(inputs), outputs, censored, labelled, assumptions, rows)


def _source_of(column: pd.Series, rows: pd.DataFrame, groups: dict[str, np.ndarray]) -> np.ndarray:
    """For a column that is neither input nor output."""
    values = pd.Series(as_text(column).factorize()[0])
    if values.max() > 0:  # one value throughout may be chance, or a mark such as "measured"
        for source, numbers in groups.items():
            grouped = values[numbers >= 0].groupby(numbers[numbers >= 0])
            is_constant = grouped.nunique() == 1
            is_a_name = is_constant.mean() > 0.5 and grouped.first()[is_constant].is_unique
            if is_constant.all() or is_a_name:
                is_known = is_constant.reindex(numbers[rows[source]], fill_value=False)
                return np.where(is_known, rows[source], rows["own"])
    return rows["own"].to_numpy()


def _with_cells(cells: pd.Series, times: pd.Series, table: Table, name: str) -> pd.Series:
    """New times among the old: as text of the same form where those are text."""
    example, date_format = next(cell for cell in cells.dropna() if cell != ""), table.dialect.date_format
    if not isinstance(example, str) and (kind_of(times) == "numbers" or not pd.api.types.is_number(example)):
        text = times
    elif kind_of(times) == "numbers":
        text = times.map("{:.12g}".format).str.replace(".", decimal_mark(table, name))
    elif kind_of(times) != "durations" and "%" in (date_format or ""):
        text = times.dt.strftime(date_format)
    else:
        text, example = as_text(written_like(example, times)), str(example).strip().removesuffix(".0")
        if example.isdigit():
            text = text.str.replace(r"\D", "", regex=True).str.ljust(len(example), "0").str[: len(example)]
        text = text.str.replace("T", " ") if " " in example[:11] else text
    return cells.astype(object).mask(cells.index.isin(text.index), text.astype(object)).infer_objects()


def taken(cells: pd.DataFrame | pd.Series, rows: np.ndarray) -> pd.DataFrame | pd.Series:
    """The rows at those positions, with an empty one for ``NO_ROW``. Integers, such as ids, stay integers."""
    if isinstance(cells, pd.Series) and cells.dtype.kind in "iub" and (rows == NO_ROW).any():
        cells = cells.convert_dtypes()
    return cells.reset_index(drop=True).reindex(rows).reset_index(drop=True)
