"""Which rows of a table make a task."""

from collections.abc import Collection, Container

import numpy as np
import pandas as pd

from np_lightning.tables.labels import in_one_spelling, labels, spelt_like
from np_lightning.tables.reading import Table

Task = tuple[str, ...]


def rows_by_task(
    table: Table,
    columns: list[str],
    usable: np.ndarray | bool = True,
    exact: Container[str] = (),
    known: Collection[Task] = (),
) -> dict[Task, np.ndarray]:
    """The positions of the ``usable`` rows that have each label in ``columns``. With no columns, all are one task.

    Labels take the spelling of the ``known`` tasks, or else their most common one, except in the ``exact`` columns.
    """
    names = pd.DataFrame(index=table.cells.index)
    for index, name in enumerate(columns):
        text = labels(table[name])
        if known:
            text = spelt_like((task[index] for task in known), text, table.dialect.date_format)
        elif name not in exact:
            text = in_one_spelling(table, text)
        names[index] = text
    rows = np.flatnonzero(usable & (names != "").all(axis=1).to_numpy())
    if not columns:
        return {(): rows} if len(rows) else {}
    groups = names.iloc[rows].groupby(list(names), sort=False).indices
    return {key if isinstance(key, tuple) else (key,): rows[own] for key, own in groups.items()}
