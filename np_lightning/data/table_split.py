"""What a table holds out: some of its tasks, by name or by date, and some of the inputs that recur."""

import hashlib
import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from np_lightning.data.base import EVALUATION_SEED, TRAIN, VAL
from np_lightning.errors import FileWarning, UsageError
from np_lightning.runtime.seeding import stream_rng
from np_lightning.tables.columns import kind_of, typed
from np_lightning.tables.reading import Table
from np_lightning.tables.tasks import Task

TEST = "test"
#: An input recurs if this many tasks have it.
MIN_TASKS = 5
#: With fewer dates, a date is a label such as a batch's, and too coarse to split by.
MIN_DATES = 7
#: Fewer recurring inputs are all needed. Along one input they are a curve's steps, such as hours, unless they are many.
MIN_PLACES, MIN_ON_A_LINE = 10, 30


def sides_by_name(groups: list[Task], held_out: float) -> dict[Task, str]:
    """A hash of its labels places each group between 0 and 1. In a small table, an empty set takes the nearest."""
    places = {group: _hashed("\n".join(group).encode()) for group in groups}
    test_end = min(max(sum(place < held_out for place in places.values()), 1), len(groups) - 2)
    val_end = min(max(sum(place < 2 * held_out for place in places.values()), test_end + 1), len(groups) - 1)
    return _dealt(sorted(groups, key=places.__getitem__), test_end, val_end)


def shuffled_sides(groups: list[Task], held_out: float) -> dict[Task, str]:
    count = max(1, round(held_out * len(groups)))
    order = stream_rng(EVALUATION_SEED, "table split").permutation(len(groups))
    return _dealt([groups[index] for index in order], count, 2 * count)


def sides_by_date(dates: dict[Task, pd.Timestamp], held_out: float) -> dict[Task, str]:
    """The latest dates are the test, and those before them the validation."""
    latest_first = sorted(set(dates.values()), reverse=True)
    count = max(1, min(round(held_out * len(latest_first)), (len(latest_first) - 1) // 2))
    sides = _dealt(latest_first, count, 2 * count)
    return {group: sides[date] for group, date in dates.items()}


def dates_of(groups: list[Task], table: Table, columns: list[str]) -> dict[Task, pd.Timestamp] | None:
    """By the first of the groups' ``columns`` that holds dates, if any does."""
    for position, name in enumerate(columns):
        labels = [group[position] for group in groups]
        try:
            with warnings.catch_warnings(action="ignore", category=FileWarning):
                column = typed(replace(table, header=[name], cells=pd.DataFrame(labels)), name)
        except UsageError:
            if all(re.match(r"\d+[-/.]\w+[-/.]\d\d", label) for label in labels[: len(labels) // 2 + 1]):
                message = (
                    f"{table.name}: the column '{name}' looks like dates, but not all of it reads as dates, so the "
                    f"test is not the latest ones. Pass its {table.dialect.prefix}date_format, such as %d/%m/%Y."
                )
                warnings.warn(message, FileWarning, stacklevel=2)
            continue
        if kind_of(column).startswith("times") and column.nunique() >= min(MIN_DATES, len(groups)):
            return dict(zip(groups, column.fillna(column.min()), strict=True))
    return None


def count_inputs(inputs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each task's inputs [points, d]: the distinct ones [U, d], how many tasks have each, and each row's."""
    rows = pd.DataFrame(np.concatenate(inputs), copy=False)
    numbers = rows.groupby(list(rows)).ngroup().to_numpy()
    distinct = np.empty((numbers.max() + 1, rows.shape[1]))
    distinct[numbers] = rows.to_numpy()
    tasks = np.repeat(np.arange(len(inputs)), list(map(len, inputs)))
    return distinct, np.bincount(pd.unique(tasks * len(distinct) + numbers) % len(distinct)), numbers


def choose_new_places(
    inputs: list[np.ndarray], is_tested: list[bool], held_out: float, always: bool
) -> tuple[list[np.ndarray], int]:
    """For each task, the rows that lie at places which training must never see, and the number of those places."""
    distinct, tasks, numbers = count_inputs(inputs)
    lengths, recurs = list(map(len, inputs)), tasks >= MIN_TASKS
    fewest = MIN_PLACES if (np.ptp(distinct, axis=0) > 0).sum() > 1 else MIN_ON_A_LINE
    chosen: list[int] = []
    if always or (recurs.sum() >= fewest and recurs[numbers].mean() >= 0.5):
        tested = np.unique(numbers[np.repeat(is_tested, lengths)])
        candidates = sorted(tested[recurs[tested]], key=lambda place: _hashed(distinct[place].tobytes()))
        chosen = candidates[: max(1, round(held_out * len(candidates)))]
    return np.split(np.isin(numbers, chosen), np.cumsum(lengths)[:-1]), len(chosen)


def _hashed(name: bytes) -> float:
    return int.from_bytes(hashlib.sha256(name).digest()) / 2**256


def _dealt(groups: list, test_end: int, val_end: int) -> dict:
    return {group: TEST if at < test_end else VAL if at < val_end else TRAIN for at, group in enumerate(groups)}
