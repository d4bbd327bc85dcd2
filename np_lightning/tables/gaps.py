"""A table of readings, with the rows that it lacks: those of a station on a date when it did not report."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from np_lightning.tables.reading import Table

NO_ROW = -1


class Completion:
    """The rows of some tasks, and one more wherever such a task lacks a place.

    An added row follows its task's others if those stand together, and otherwise comes at the end.

    Args:
        rows: The positions of the table's rows to keep.
        tasks: For each of the table's rows the number of its task, or -1.
        places: The same for its place.
        occupied: The places again, with any that are known of the rows that lack an input.
        wanted: The numbers of the tasks that are to have every place.
    """

    def __init__(
        self, rows: np.ndarray, tasks: np.ndarray, places: np.ndarray, occupied: np.ndarray, wanted: np.ndarray
    ) -> None:
        self.tasks, self.places = tasks, places
        every = pd.MultiIndex.from_product([wanted, range(places.max() + 1)])
        lacking = every[~every.isin(pd.MultiIndex.from_arrays([tasks, occupied]))]
        of_task, of_place = (lacking.get_level_values(level).to_numpy(int) for level in (0, 1))
        by_task, by_place = (pd.Series(range(len(tasks))).groupby(numbers) for numbers in (tasks, places))
        task_ends = by_task.max()[of_task].to_numpy()
        stand_together = (np.diff(tasks[tasks >= 0]) != 0).sum() == tasks.max()
        order = np.argsort(np.r_[rows, task_ends if stand_together else task_ends + len(tasks)], kind="stable")
        #: For each row of the result, where a cell comes from: one of its own, of its task or of its place.
        self.own = np.r_[rows, np.full(len(lacking), NO_ROW)][order]
        self.of_task = np.r_[rows, task_ends][order]
        self.of_place = np.r_[rows, by_place.max()[of_place]][order]

    def table(self, table: Table, task: Sequence[str], x: Sequence[str], y: Sequence[str]) -> Table:
        """An added row also gets what describes its place or its task, such as a station's name."""
        sources: dict[int, np.ndarray] = {}
        for names, rows in ((task, self.of_task), (x, self.of_place), (y, self.own)):
            sources |= {table.position(name): rows for name in names}
        cells = {}
        for position, column in table.cells.items():
            cells[position] = taken(column, sources[position] if position in sources else self._source_of(column))
        return replace(table, cells=pd.DataFrame(cells))

    def _source_of(self, column: pd.Series) -> np.ndarray:
        values = pd.Series(column.astype(str).factorize(use_na_sentinel=False)[0])
        if values.max() == 0:  # which may be chance, or a mark such as "measured"
            return self.own
        for numbers, rows in ((self.places, self.of_place), (self.tasks, self.of_task)):
            groups = values[numbers >= 0].groupby(numbers[numbers >= 0])
            is_constant = groups.nunique() == 1
            is_a_name = is_constant.mean() > 0.5 and groups.first()[is_constant].is_unique  # some share a place
            if is_constant.all() or is_a_name:
                return np.where(is_constant.reindex(numbers[rows], fill_value=False), rows, self.own)
        return self.own


def taken(cells: pd.DataFrame | pd.Series, rows: np.ndarray) -> pd.DataFrame | pd.Series:
    """The rows at those positions, with an empty one for ``NO_ROW``."""
    return cells.reset_index(drop=True).reindex(rows).reset_index(drop=True)
