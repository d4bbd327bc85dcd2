"""Which rows of a table make a task."""

import warnings

import numpy as np
import pandas as pd

from np_lightning.errors import FileWarning
from np_lightning.tables.columns import labels
from np_lightning.tables.reading import Table, plain

Task = tuple[str, ...]


def rows_by_task(table: Table, columns: list[str], usable: np.ndarray) -> dict[Task, np.ndarray]:
    """The positions of the ``usable`` rows that have each label in ``columns``. With no columns, all are one task."""
    names = pd.DataFrame({index: labels(table[name]) for index, name in enumerate(columns)}, index=table.cells.index)
    rows = np.flatnonzero(usable & (names != "").all(axis=1).to_numpy())
    if not columns:
        return {(): rows} if len(rows) else {}
    groups = names.iloc[rows].groupby(list(names), sort=False).indices
    return {key if isinstance(key, tuple) else (key,): rows[own] for key, own in groups.items()}


def warn_of_like_labels(table: Table, columns: list[str]) -> None:
    """Labels that differ only in case, spacing or a full stop are seldom meant to differ, but may be."""
    for name in columns:
        distinct = labels(table[name]).drop_duplicates()
        keys = distinct.map(plain).str.rstrip(".")
        if keys.duplicated().any():
            alike = distinct[keys == keys[keys.duplicated()].iloc[0]].iloc[:2]
            both = " and ".join(f"{label!r} on {table.place(row)}" for row, label in alike.items())
            message = f"{table.name}: {both} count as different values of the column '{name}'."
            warnings.warn(message, FileWarning, stacklevel=2)
