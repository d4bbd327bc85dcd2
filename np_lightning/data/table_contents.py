"""A table's rows, read as curves of numbers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from np_lightning.data.table_split import dates_of
from np_lightning.errors import UsageError
from np_lightning.tables.columns import Wanted, kind_of, typed
from np_lightning.tables.encoding import Encoding
from np_lightning.tables.labels import spelt_like
from np_lightning.tables.reading import Table, plain
from np_lightning.tables.tasks import Task, rows_by_task

#: With each category as an input of its own.
MAX_INPUTS = 64


class Roles(NamedTuple):
    """The names of the columns, as ``TableDataModule`` takes them."""

    task: list[str]
    x: list[str]
    y: list[str]
    split_by: list[str]
    categories: list[str]


class Contents(NamedTuple):
    """All that is read from the file."""

    curves: list[np.ndarray]  # each [points, dx + dy], in the file's units
    groups: list[Task]  # each curve's
    dates: dict[Task, pd.Timestamp] | None  # each group's
    encoding: Encoding
    left_out: dict[str, int]


def contents_of(
    table: Table,
    roles: Roles,
    *,
    levels: list[list[str] | None] | None,
    partial_rows: bool,
    exact_labels: bool,
    dated: bool,
    any_spelling: bool,
) -> Contents:
    """The curves with two usable rows. The order of the file's rows changes nothing.

    ``levels`` are a trained model's labels for each input. With ``dated``, the groups' dates are looked for:
    in ISO 8601 or the table's stated format, or else in ``any_spelling``.
    """
    known = zip(roles.x, levels or [None] * len(roles.x), strict=True)
    inputs = pd.concat([_input(table, name, labels, roles.categories) for name, labels in known], axis=1)
    encoding = Encoding(inputs, levels=levels)
    encoding.check_width(MAX_INPUTS)
    x, y = encoding(inputs), np.stack([_typed_once(table, name, "numbers").to_numpy() for name in roles.y], axis=1)
    lacks_outputs = np.isnan(y).all(axis=1) if partial_rows else np.isnan(y).any(axis=1)
    usable, labelled = ~np.isnan(x).any(axis=1) & ~lacks_outputs, list(dict.fromkeys([*roles.task, *roles.split_by]))
    tasks = rows_by_task(table, labelled, usable, labelled if exact_labels else [])
    own_columns = len(set(roles.task))
    if len({labels[:own_columns] for labels in tasks}) < len(tasks):
        raise UsageError(f"split_by ({', '.join(roles.split_by)}) must be the same for all rows of a task.")
    left_out = {
        "rows with missing values": len(x) - sum(map(len, tasks.values())),
        "tasks with one row": sum(len(rows) == 1 for rows in tasks.values()),
    }
    kept = [labels for labels in sorted(tasks) if len(tasks[labels]) > 1]
    curves = [np.hstack([x[tasks[labels]], y[tasks[labels]]]) for labels in kept]
    groups = [tuple(labels[labelled.index(name)] for name in roles.split_by) for labels in kept]
    dates = dates_of(sorted(set(groups)), table, roles.split_by, any_spelling) if dated and groups else None
    return Contents([curve[np.lexsort(curve.T[::-1])] for curve in curves], groups, dates, encoding, left_out)


def _input(table: Table, name: str, known_labels: list[str] | None, categories: list[str]) -> pd.Series:
    if known_labels:
        return spelt_like(known_labels, typed(table, name, "categories"))
    if plain(name) in categories:
        return typed(table, name, "categories")
    try:
        return _typed_once(table, name, "numbers or dates")
    except UsageError:
        if kind_of(column := typed(table, name)) != "categories":
            raise
        return column


def _typed_once(table: Table, name: str, wanted: Wanted) -> pd.Series:
    """``typed``, which reads each distinct text only once. A network repeats its coordinates on every date."""
    if table.separator is None:  # not a text file
        return typed(table, name, wanted)
    numbers, _ = pd.factorize(table[name])
    first_rows = replace(table, cells=table.cells[~pd.Index(numbers).duplicated()])
    return typed(first_rows, name, wanted).iloc[numbers].set_axis(table.cells.index)
