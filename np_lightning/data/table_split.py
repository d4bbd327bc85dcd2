"""What a table holds out: some of its tasks, by name or by date, and some of the inputs that recur."""

import hashlib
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
#: With fewer groups, Student's factor makes a score's interval much wider: 2.6 for six, and 12.7 for two.
MIN_HELD_OUT = 6
#: 1/6/2024 or 01.06.24, of which it captures the first number.
NUMERIC_DATE = r"^(\d\d?)[-/.]\d\d?[-/.](?:\d{4}|\d\d)(?:$|[ T,])"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
#: 01 Jun 2024, 1-Jun-24, June 1st, 2024 or 2024 Jun.
WORDED_DATE = rf"\d\W*{_MONTH}\W*\d\d|\b{_MONTH}\W+(?:\d\d?[a-z]*\W+\d\d|\d{{4}})|\d{{4}}\W+{_MONTH}"


def sides_by_name(groups: list[Task], held_out: float, min_groups: int = MIN_HELD_OUT) -> dict[Task, str]:
    """A hash of its labels places each group between 0 and 1, and ``held_out`` cuts that line.

    In a small table chance can leave a set nearly empty. It then takes the nearest, up to its share or ``min_groups``.
    """
    places = {group: _hashed("\n".join(group).encode()) for group in groups}
    least = max(1, min(round(held_out * len(groups)), min_groups))
    test_end = min(max(sum(place < held_out for place in places.values()), least), len(groups) - 2)
    val_end = min(max(sum(place < 2 * held_out for place in places.values()), test_end + least), len(groups) - 1)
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


def dates_of(
    groups: list[Task], table: Table, columns: list[str], any_spelling: bool = True
) -> dict[Task, pd.Timestamp] | None:
    """By the first of the groups' ``columns`` that holds dates, if any does."""
    for position, name in enumerate(columns):
        labels, least = [group[position] for group in groups], min(MIN_DATES, len(groups))
        try:
            with warnings.catch_warnings(action="ignore", category=FileWarning):
                column = typed(replace(table, header=[name], cells=pd.DataFrame(labels)), name)
        except UsageError:
            column = pd.Series(labels)
        if any_spelling and not kind_of(column).startswith("times") and len(set(labels)) >= least:
            column = _as_dates(pd.Series(labels), f"{table.name}: the column '{name}'", table.dialect.prefix)
        if kind_of(column).startswith("times") and column.nunique() >= least:
            return dict(zip(groups, column.fillna(column.min()), strict=True))
    return None


def _as_dates(labels: pd.Series, place: str, prefix: str) -> pd.Series:
    """The labels as they are, unless most are dates. Only their order matters, and a doubt about it is refused."""
    first_number = labels.str.extract(NUMERIC_DATE, expand=False).astype(float)
    in_words = labels.str.contains(WORDED_DATE, case=False)
    readings = []
    for dayfirst in (True, False):
        text = labels.where(in_words | first_number.notna())
        dates = pd.to_datetime(text, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True).dt.tz_localize(None)
        # pandas swaps day and month in a cell that cannot be read as asked.
        readings.append(dates.where(in_words | (first_number == (dates.dt.day if dayfirst else dates.dt.month))))
    if (readings[0].notna() | readings[1].notna()).mean() <= 0.5:
        return labels
    whole = [dates for dates in readings if dates.notna().all()]
    if whole and whole[0].rank().equals(whole[-1].rank()):
        return whole[0]
    raise UsageError(
        f"{place} holds dates, and the test should be the latest, but "
        f"{'the day may come first or second' if whole else 'they cannot all be read in one way'}. "
        f"Pass its {prefix}date_format, such as %d/%m/%Y, or {prefix}split by_name."
    )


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
