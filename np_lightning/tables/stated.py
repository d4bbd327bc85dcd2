"""What a user has stated of a table. The commands and the Python functions have options of the same names."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError, suggestion
from np_lightning.tables.reading import Names, column_list, plain

NONE = "none"
DAYS_A_MONTH = 365.25 / 12
#: The units of the calendar, in months. pandas reads the shorter ones.
MONTHS_IN = {"M": 1, "mo": 1, "month": 1, "months": 1, "Q": 3, "Y": 12, "y": 12, "year": 12, "years": 12}

#: Of tasks. In Python a label may also be a date.
TaskLabels = str | int | Sequence[str | int]
Periods = float | str | Sequence[float | str] | None
Ends = tuple[float | None, float | None]
Ranges = Ends | Mapping[str, Ends | str] | str | Sequence[str] | None


@dataclass(frozen=True)
class Stated:
    """None leaves a thing to be inferred, and ``NONE`` says that the table has no such thing."""

    task: Names | None = None
    x: Names | None = None
    y: Names | None = None
    only: TaskLabels | None = None
    categories: Names | None = None
    log: Names | None = None
    angles: Names | None = None
    limits: Ranges = None
    period: Periods = None
    holidays: str | None = None
    step: float | str | None = None
    absent: Literal["zero", "unknown"] | None = None
    station: str | None = None

    @property
    def periods(self) -> list[str]:
        given = np.ravel([] if self.period is None else self.period)
        return [word.strip() for each in given for word in str(each).split(",")]

    @property
    def has_no_seasons(self) -> bool:
        return NONE in self.periods

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Self:
        return cls(**{each.name: options[each.name] for each in fields(cls) if each.name in options})


class Length(NamedTuple):
    size: float  # in an input's own units, which for dates and durations are days
    months: int = 0  # if it was given in months, quarters or years


def length_of(text: str, option: str, is_time: bool) -> Length:
    in_months = re.fullmatch(r"([1-9]\d{0,4}) ?([A-Za-z]+)", text)
    if is_time and in_months and in_months[2] in MONTHS_IN:
        months = int(in_months[1]) * MONTHS_IN[in_months[2]]
        return Length(months * DAYS_A_MONTH, months)
    try:
        if is_time and text[-1:].isalpha():  # pandas would take a bare number for nanoseconds
            size = pd.Timedelta(re.sub(r"[dw]$", lambda unit: unit[0].upper(), text)) / pd.Timedelta(days=1)
        else:
            size = math.nan if is_time else float(text)
    except ValueError:
        size = math.nan
    if not 0 < size < math.inf:
        wanted = "a length of time with its unit, such as 12h, 14D or 6mo" if is_time else "a positive number"
        raise UsageError(f"{option} takes {wanted}, or {NONE}. It got {text!r}.")
    return Length(size)


def among(given: str, names: Sequence[str], option: str) -> str:
    """One of ``names``, in whatever case it was given."""
    if found := [name for name in names if name == given] or [name for name in names if plain(name) == plain(given)]:
        return found[0]
    raise UsageError(f"{option} names '{given}', which is not among {', '.join(names)}.{suggestion(given, names)}")


def all_among(given: Names | None, names: Sequence[str], option: str) -> list[str]:
    return [among(name, names, option) for name in column_list(given) if name != NONE or name in names]


def ranges_of(given: Ranges, names: Sequence[str], option: str, example: str) -> dict[str, tuple[float, float]]:
    """From a dict of pairs, or texts COLUMN=LOW:HIGH. An open end is infinite, and a range with no name is for all."""
    pairs: list[tuple[str, Any]]
    if given is None or isinstance(given, Mapping):
        pairs = [(str(name), ends) for name, ends in (given or {}).items()]
    elif isinstance(given, str) or isinstance(given, list | tuple) and all(isinstance(each, str) for each in given):
        pairs = [text.rpartition("=")[::2] for text in np.ravel(given).tolist()]
    else:
        pairs = [("", given)]
    ranges: dict[str, tuple[float, float]] = {}
    for name, ends in pairs:
        try:
            first, last = (":" if ends == NONE else ends).split(":") if isinstance(ends, str) else ends
            low, high = (far if end in (None, "") else float(end) for end, far in [(first, -np.inf), (last, np.inf)])
        except (TypeError, ValueError):
            low = high = math.nan
        if not low <= high:
            raise UsageError(f"{option} takes COLUMN=LOW:HIGH, such as {example}. It got {ends!r}.")
        ranges |= dict.fromkeys([among(name.strip(), names, option)] if name else names, (low, high))
    return ranges
