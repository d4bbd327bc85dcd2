"""The last step that looks at text: from a table's cells to typed inputs, outputs and tasks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from np_lightning.errors import counted
from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.columns import as_known_labels, typed
from np_lightning.tables.encoding import Levels
from np_lightning.tables.labels import labels
from np_lightning.tables.reading import Table
from np_lightning.tables.tasks import Task, rows_by_task

BELOW_A_LIMIT, NOT_DETECTED = r"^[<≤]=?\s*(?=[\d.,]*\d)", ("n.d.", "nd", "n/d")
#: What loggers and archives write for a missing value, such as -9999, -99.99 and 999.9.
NINES = r"-99|-?9{2,}\.9+|-?9{3,}"


class Columns(NamedTuple):
    task: list[str]
    x: list[str]
    y: list[str]


@dataclass(frozen=True)
class TypedTable:
    """Its frames have the rows of ``table``, counted from 0."""

    table: Table
    columns: Columns
    inputs: pd.DataFrame
    outputs: pd.DataFrame
    censored: pd.DataFrame  # whether an output is below a detection limit. Its value is then half of that
    labelled: dict[Task, np.ndarray]  # every row of each task, whatever it lacks
    assumptions: tuple[Assumption, ...] = ()
    sources: pd.DataFrame | None = None  # once rows are added: which of the user's each comes from, as in gaps.py

    def place(self, row: int) -> str:
        return self.table.place(self.table.cells.index[row])

    def task_numbers(self) -> np.ndarray:
        """For each row, in the order of ``labelled``. A row that lacks a label gets -1."""
        numbers = np.full(len(self.inputs), -1)
        for number, rows in enumerate(self.labelled.values()):
            numbers[rows] = number
        return numbers


def read_columns(table: Table, columns: Columns, categories: Sequence[str] = (), levels: Levels = None) -> TypedTable:
    """``categories`` are labels just as they are written, and ``levels`` those that a model was trained on."""
    inputs, outputs, censored, assumptions = {}, {}, {}, []
    for name, known in zip(columns.x, levels or [None] * len(columns.x), strict=True):
        if known:
            inputs[name] = as_known_labels(table, name, known)
        else:
            inputs[name] = typed(table, name, "categories" if name in categories else "any")
    for name in columns.y:
        outputs[name], censored[name], found = _readings(table, name)
        assumptions += found
    for frame in (inputs, outputs):
        for name, column in frame.items():
            frame[name], found = without_codes(column, bool(table.dialect.marks))
            assumptions += found
    x, y, below = (pd.DataFrame(frame).reset_index(drop=True) for frame in (inputs, outputs, censored))
    return TypedTable(table, columns, x, y, below, rows_by_task(table, columns.task, exact=categories), (*assumptions,))


def _readings(table: Table, name: str) -> tuple[pd.Series, pd.Series, list[Assumption]]:
    """An output's numbers, and which of them were written as <5."""
    if table[name].dtype.kind in "iufb":
        return typed(table, name, "numbers"), pd.Series(False, table.cells.index), []
    text, assumptions = labels(table[name]), []
    is_unmarked = ~text.str.lower().isin(table.dialect.marks)
    if (is_unclear := text.str.lower().isin(NOT_DETECTED) & is_unmarked).any():
        finding = f"{text[is_unclear].iloc[0]!r} in '{name}' means not measured ({counted(is_unclear.sum(), 'cells')})."
        advice = "If it means not detected, write the limit in those cells, as in <5. --missing confirms it."
        assumptions.append(Assumption("missing values", finding, advice))
    if not (is_below := text.str.contains(BELOW_A_LIMIT) & is_unmarked).any():
        return typed(table, name, "numbers"), is_below, assumptions

    cells = table.cells.copy()
    cells[table.position(name)] = table[name].mask(is_below, text.str.replace(BELOW_A_LIMIT, "", regex=True))
    values = typed(replace(table, cells=cells), name, "numbers")
    if without_codes(values, False)[0].min() < 0 or not values[is_below].min() > 0:
        typed(table, name, "numbers")  # which refuses: only an amount has a known least value
    example = text[is_below].iloc[0]
    count = counted(is_below.sum(), "such cells")
    finding = f"{example!r} in '{name}' is a reading between 0 and that detection limit ({count})."
    assumptions.append(Assumption("detection limits", finding, f"--missing {example!r} leaves them out."))
    return values.mask(is_below, values / 2), is_below, assumptions


def without_codes(column: pd.Series, marks_are_stated: bool) -> tuple[pd.Series, list[Assumption]]:
    """A code is all nines, and further from the other values than those are from each other.

    A positive one may be a true price, whose loss would make intervals too narrow, so it stays and is named.
    """
    if column.dtype.kind != "f":
        return column, []
    values = np.unique(column.dropna())
    ends = np.unique(np.r_[values[:3], values[-3:]])
    nines = [value for value in ends if re.fullmatch(NINES, f"{value:.7g}")]
    others, assumptions = values[~np.isin(values, nines)], []
    for code in nines:
        if len(others) < 2 or max(others[0] - code, code - others[-1]) <= np.ptp(others):
            continue
        subject = f"{code:.7g} in '{column.name}' ({counted((column == code).sum(), 'cells')})"
        evidence = f"the other values lie within {others[0]:g} to {others[-1]:g}"
        if code < 0 and not marks_are_stated:
            finding, override = f"{subject} means missing, since {evidence}.", "--missing '' keeps it as a value."
            column = column.mask(column == code)
        else:
            finding, override = f"{subject} is a value, though {evidence}.", f"--missing={code:.7g} leaves it out."
        assumptions.append(Assumption("missing values", finding, override))
    return column, assumptions
