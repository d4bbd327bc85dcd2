"""What a column holds: numbers, dates, durations, yes or no, or categories. Where that is unclear, it asks."""

import re
from collections.abc import Collection
from typing import Literal, NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

from np_lightning.errors import UsageError
from np_lightning.tables.labels import in_one_spelling, labels, spelt_like
from np_lightning.tables.periods import first_days
from np_lightning.tables.reading import Table
from np_lightning.tables.zones import zone_of

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!")
#: In any column that is not stated to hold labels. Among numbers and dates more marks count, which might be labels.
ALWAYS_MISSING = ("", "na", "n/a", "nan", "null", "<na>", "?", *SPREADSHEET_ERRORS)
MISSING = (*ALWAYS_MISSING, "none", "missing", "nat", "n.a.", "n.d.", "nd", "n/d", ".", "-", "--", "\u2013", "\u2014")
YES_OR_NO = {"yes": True, "true": True, "y": True, "no": False, "false": False, "n": False}
#: Dates written as digits alone, by their length, and whether nothing else is likely to look so.
DIGIT_DATES = {6: ("%Y%m", False), 8: ("%Y%m%d", True), 10: ("%Y%m%d%H", False), 12: ("%Y%m%d%H%M", True)}
DIGIT_DATES |= {14: ("%Y%m%d%H%M%S", True)}
#: As a date_format, it says that such digits are numbers.
NO_FORMAT = "none"
OFFSET = r"(?:Z|[+-]\d\d(?::?\d\d)?)$"
ZONE = rf"[T ]\d[\d:.]* ?{OFFSET}"
#: As 28:30:00, or as Python and pandas print that.
DURATION = r"^(?:(\d+) days?,? )?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)$"
DATE_IN_WORDS = r"(?:\w+,? |\d+\W)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d|Q[1-4]\W+\d"
#: How a number with a unit starts, or a date.
LIKE_A_NUMBER = re.compile(rf"\W*\d|{DATE_IN_WORDS}", re.IGNORECASE)
LIKE_A_DATE = re.compile(rf"\d+[-/:]\d|\d\d?\.\d\d?\.\d|\d{{4}}\W?[QW]\d|{DATE_IN_WORDS}", re.IGNORECASE)
#: What groups thousands, whichever the decimal mark is.
SPACES = " '\u00a0\u202f\u2009\u2019"

Wanted = Literal["any", "numbers", "numbers or dates", "categories"]


def typed(table: Table, name: str, wanted: Wanted = "any") -> pd.Series:
    """A column with the dtype of what it holds, missing where a cell is. Text is read as it is in a file."""
    column = table[name].infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype) and wanted in ("any", "categories"):
        return labels(column).astype(object).mask(column.isna())
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif types.infer_dtype(column) in ("date", "datetime"):
        column = pd.to_datetime(column, utc=getattr(column.dropna().iloc[0], "tzinfo", None) is not None)
    if column.dtype.kind in "mM" and wanted in ("any", "numbers or dates"):
        return column
    if column.dtype.kind in "iuf" and wanted != "categories":
        numbers = column.astype(float)
        may_be_dates = wanted != "numbers" and (numbers.dropna() % 1 == 0).all()
        if not may_be_dates and not np.isinf(numbers).any():
            return numbers.mask(numbers.isin(_numbers_among(table.dialect.marks)))
    return _Text(table, labels(column), wanted).read().rename(name)


def as_known_labels(table: Table, name: str, known: Collection[str]) -> pd.Series:
    """In the spelling of the ``known`` labels. A mark such as NA is missing, unless it is one of them."""
    text = spelt_like(known, typed(table, name, "categories"))
    return text.mask(text.astype(str).str.lower().isin(ALWAYS_MISSING) & ~text.isin(known))


def kind_of(column: pd.Series) -> str:
    """Of a typed column: numbers, categories, durations, times with no zone, or times with a zone."""
    if types.is_datetime64_any_dtype(column):
        return "times with no zone" if column.dt.tz is None else "times with a zone"
    if types.is_timedelta64_dtype(column):
        return "durations"
    return "numbers" if types.is_numeric_dtype(column) else "categories"


def is_discrete(column: pd.Series) -> bool:
    return kind_of(column) == "categories" or types.is_bool_dtype(column)


def decimal_mark(table: Table, name: str) -> str:
    """Of a column of numbers."""
    if table.dialect.decimal is None and table.separator == ";" and table[name].str.contains(r"\d,\d").any():
        return ","
    return table.dialect.decimal or "."


def _numbers_among(marks: list[str]) -> list[float]:
    return pd.to_numeric(pd.Series([mark.replace(",", ".") for mark in marks]), errors="coerce").dropna().tolist()


class _Text:
    """A column's ``cells``. Its ``text`` is those that are not missing."""

    def __init__(self, table: Table, cells: pd.Series, wanted: Wanted) -> None:
        self.table, self.dialect, self.cells, self.wanted = table, table.dialect, cells, wanted
        self.text = cells[~cells.str.lower().isin([*MISSING, *self.dialect.marks])].str.replace("\u2212", "-")
        #: Numbers from a sheet or a DataFrame leave no doubt about their marks.
        self.was_text = types.infer_dtype(table[cells.name]) in ("string", "categorical")
        self.decimal = decimal_mark(table, cells.name)
        if self.decimal == "," and not self.was_text:
            was_number = table[cells.name].map(types.is_number)[self.text.index]
            self.text = self.text.mask(was_number, self.text.str.replace(".", ","))

    def read(self) -> pd.Series:
        if self.wanted != "categories" and len(self.text) and self.text.str.lower().isin(YES_OR_NO).all():
            answers = self.text.str.lower().map(YES_OR_NO)
            return answers.astype("boolean" if self.wanted == "any" else float).reindex(self.cells.index)
        if self.wanted == "categories" or (self.wanted == "any" and self._holds_labels()):
            marks = ALWAYS_MISSING if self.wanted == "any" else ("", *SPREADSHEET_ERRORS)
            text = self.cells.astype(object).mask(self.cells.str.lower().isin([*marks, *self.dialect.marks]))
            return in_one_spelling(self.table, text) if self.wanted == "any" else text
        values = self._floats(self.text)
        if self.wanted != "numbers" and len(values) and (times := self._times(values)) is not None:
            self._require(times.notna(), "date")
            return times.reindex(self.cells.index)
        self._require(np.isfinite(values), "finite number")
        values = values[~values.isin(_numbers_among(self.dialect.marks))]
        is_percentage = self.text.str.endswith("%")[values.index]
        if is_percentage.any() and (bare := ~is_percentage & (values != 0)).any():
            self._refuse(bare.idxmax(), "has no % sign, and other values there have one. Give one to all or to none.")
        self._refuse_unclear_thousands(values.reindex(self.text.index))
        return values.reindex(self.cells.index)

    def _holds_labels(self) -> bool:
        distinct = pd.Series(self.text.unique(), dtype=str)
        if distinct.empty or np.isfinite(self._floats(distinct)).any():
            return False
        if self.dialect.date_format not in (None, NO_FORMAT) and self._parsed(self.dialect.date_format).notna().any():
            return False
        return distinct.map(LIKE_A_NUMBER.match).notna().mean() <= 0.5

    def _require(self, is_read: pd.Series, kind: str) -> None:
        if is_read.all():
            return
        row, option = is_read.idxmin(), self.dialect.prefix
        cell = self.text[row]
        if self.wanted != "numbers" and (LIKE_A_DATE.match(cell) or kind == "date" and LIKE_A_NUMBER.match(cell)):
            kind = "date in ISO 8601" if self.dialect.date_format is None else kind
            remedy = f"Write a date as 2024-12-31, or pass its {option}date_format, such as %d/%m/%Y."
        elif re.fullmatch(rf"[-+]?[\d.,{SPACES}]+([eE][-+]?\d+)?\s?%?", cell):
            remedy = f"Pass {option}decimal , or {option}decimal . to say which mark does not group thousands."
        elif re.match(r"[^\w<>≤≥]*\d", cell):
            remedy = "Write it as a plain number, without units."
        elif cell[0] in "<>≤≥":
            remedy = (
                "A reading of an amount may be below a limit that is given as a number, as in <5. Write any other as "
                f"a number: passing it to {option}missing would lose those readings, and bias the rest."
            )
        else:
            remedy = f"If it marks a missing value, pass it to {option}missing."
        if self.wanted == "any" and is_read.mean() < 0.5:
            remedy += f" For labels, pass {option}categories, or in a DataFrame use the dtype category."
        self._refuse(row, f"is not a {kind}.\n{remedy}")

    def _floats(self, text: pd.Series) -> pd.Series:
        """Once the decimal mark is known, the other one may group thousands, and so may a space. 10% is 10."""
        text = text.str.removesuffix("%").str.rstrip()
        if self.dialect.decimal or self.decimal == ",":
            group = f"[.{SPACES}]" if self.decimal == "," else f"[,{SPACES}]"
            grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{self.decimal}]\d*)?")
            text = text.mask(grouped, text[grouped].str.replace(group, "", regex=True)) if grouped.any() else text
        if self.decimal == ",":
            text = text.str.replace(".", "?").str.replace(",", ".")
        return pd.to_numeric(text, errors="coerce").astype(float)

    def _refuse_unclear_thousands(self, values: pd.Series) -> None:
        """Every cell with the mark could be grouped digits, and the separator or the other cells suggest it."""
        if self.dialect.decimal or not self.was_text:
            return
        has_mark = self.text.str.contains(self.decimal, regex=False)
        marked, grouped = self.text[has_mark], rf"[-+]?[1-9]\d{{0,2}}[{self.decimal}]\d{{3}}"
        if not len(marked) or not marked[:100].str.fullmatch(grouped).all() or not marked.str.fullmatch(grouped).all():
            return
        whole = values[~has_mark].abs()
        is_mixed = whole.max() > 0 and marked.str.endswith("0").any() or whole.max() > 10 * values[has_mark].abs().min()
        if is_mixed and whole.max() >= 100 or (self.table.separator, self.decimal) == (";", "."):
            other, option = "." if self.decimal == "," else ",", self.dialect.prefix
            first = values[marked.index[0]]
            self._refuse(
                marked.index[0],
                f"may have a decimal mark or a thousands mark.\nPass {option}decimal {self.decimal} if it is "
                f"{first:g}, or {option}decimal {other} if it is {1000 * first:.0f}.",
            )

    def _times(self, values: pd.Series) -> pd.Series | None:
        """None if the column holds no dates."""
        given = self.dialect.date_format
        if values.isna().all() and first_days(self.text[:100]).notna().any():
            return first_days(self.text)
        if given not in (None, NO_FORMAT):
            times = self._parsed(given)
            return times if times.notna().mean() > (0.5 if values.notna().all() else 0) else None
        if values.isna().all() and re.match(DURATION, self.text.iloc[0]):
            parts = self.text.str.extract(DURATION).astype(float).fillna({0: 0})
            return pd.to_timedelta(parts @ np.array([86_400, 3600, 60, 1]), unit="s").dt.round("us")
        if values.isna().all():
            times = self._parsed("ISO8601")
            return times if times.notna().any() else None
        length = len(self.text.iloc[0])
        if given or length not in DIGIT_DATES or not self.text.str.fullmatch(rf"(?:19|20)\d{{{length - 2}}}").all():
            return None
        pattern, is_clear = DIGIT_DATES[length]
        if (times := self._parsed(pattern)).isna().any():
            return None
        if not is_clear or self.wanted != "any":
            option = f"{self.dialect.prefix}date_format"
            advice = f"Pass {option} {pattern} for dates, or {option} {NO_FORMAT} for numbers."
            self._refuse(self.text.index[0], f"may be a date or a number, as may all the others.\n{advice}")
        return times

    def _parsed(self, pattern: str | None) -> pd.Series:
        is_iso = pattern == "ISO8601"
        text = self.text.str.replace(r" ?(?:UTC|GMT)$", "Z", regex=True) if is_iso else self.text
        try:
            times = pd.to_datetime(text, format=pattern, errors="coerce", utc=True)
        except ValueError as error:
            raise UsageError(f"{self.dialect.prefix}date_format cannot be {pattern!r}: {error}") from error
        zoned = text.str.contains(ZONE) if is_iso else pd.Series("%z" in str(pattern).lower(), text.index)
        if not (zoned & times.notna()).any():
            return times.dt.tz_localize(None)
        if (bare := ~zoned & times.notna()).any():
            self._refuse(bare.idxmax(), "has no time zone, and other times there have one. Give one to all or to none.")
        read = text[times.notna()]
        offsets = read.str.extract(f"({OFFSET})", expand=False).fillna("")
        zones = {
            offset: pd.to_datetime(cells.iloc[0], format=pattern).tzinfo for offset, cells in read.groupby(offsets)
        }
        return times.dt.tz_convert(zone_of(times.dropna(), offsets.map(zones)))

    def _refuse(self, row: int, cause: str) -> NoReturn:
        cell = f"{self.cells[row][:40]!r} in the column '{self.cells.name}'"
        raise UsageError(f"{self.table.name}, {self.table.place(row)}: {cell} {cause}")
