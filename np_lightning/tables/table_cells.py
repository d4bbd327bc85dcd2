"""What the cells of one column mean: numbers, dates, yes or no, or categories. Where that is unclear, it asks."""

from dataclasses import dataclass
from typing import Literal, NoReturn

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!")
#: In any column. Among numbers and dates more marks count, which a category might be called by.
ALWAYS_MISSING = ("", "na", "n/a", "nan", "null", "<na>", "?", *SPREADSHEET_ERRORS)
MISSING = (*ALWAYS_MISSING, "none", "missing", "nat", "n.a.", "n.d.", "nd", "n/d", ".", "-", "--", "\u2013", "\u2014")
YES_OR_NO = {"yes": True, "true": True, "y": True, "no": False, "false": False, "n": False}
#: Dates written as digits alone, by their length, and whether nothing else is likely to look so.
DIGIT_DATES = {6: ("%Y%m", False), 8: ("%Y%m%d", True), 10: ("%Y%m%d%H", False), 12: ("%Y%m%d%H%M", True)}
DIGIT_DATES |= {14: ("%Y%m%d%H%M%S", True)}
#: As a date_format, it says that such digits are numbers.
NO_FORMAT = "none"
ZONE = r"[T ]\d[\d:.]* ?(?:Z|[+-]\d\d(?::?\d\d)?)$"
#: How a number with a unit starts, or a date in words.
LIKE_A_NUMBER = r"(?i)\W*\d|(?:\w+,? )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d|Q[1-4]\W+\d"


@dataclass
class Dialect:
    """What cannot be told from a file. ``prefix`` is how the options are spelt, for messages."""

    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    missing: str | float | list[str | float] | None = None
    encoding: str = "utf-8-sig"
    prefix: str = "--"
    #: For a file of one column, which shows none.
    separator: str | None = None

    @property
    def marks(self) -> list[str]:
        given = self.missing if isinstance(self.missing, list) else [] if self.missing is None else [self.missing]
        return [str(mark).strip().lower() for mark in given]


class Cells:
    """``text`` is indexed by line."""

    def __init__(self, text: pd.Series, name: str, file: str, dialect: Dialect, separator: str) -> None:
        self.name, self.file, self.dialect, self.separator = name, file, dialect, separator
        self.labels, self.lowered = text, text.str.lower()
        self.text = text[~self.lowered.isin([*MISSING, *dialect.marks])].str.replace("\u2212", "-")
        with_commas = dialect.decimal is None and separator == ";" and self.text.str.contains(r"\d,\d").any()
        self.decimal = "," if with_commas else dialect.decimal or "."

    def numbers(self, allow_dates: bool = False, read_digit_dates: bool = False) -> pd.Series:
        """Floats or times, missing where a cell is."""
        values, option = self._floats(self.text), self.dialect.prefix
        times = self._times(values, read_digit_dates) if allow_dates and len(values) else None
        if (bad := ~np.isfinite(values) if times is None else times.isna()).any():
            remedy = f"Write it without units. Pass {option}decimal , or . to say which mark does not group thousands, "
            remedy += f"{option}date_format (such as %d/%m/%Y) for dates, " * allow_dates
            remedy += f"{option}categories for labels, " * read_digit_dates
            wanted = "finite number" if times is None else "date"
            self._refuse(bad.idxmax(), f"is not a {wanted}.\n{remedy}or {option}missing for a mark of missing values.")
        marks = self._floats(pd.Series(self.dialect.marks, dtype=str)).tolist()
        marks += pd.to_numeric(pd.Series(self.dialect.marks, dtype=str), errors="coerce").tolist()
        if times is None:
            self._refuse_unclear_thousands(values)
        return (values[~values.isin(marks)] if times is None else times).reindex(self.labels.index)

    def categories(self) -> pd.Series:
        missing = self.lowered.isin([*ALWAYS_MISSING, *self.dialect.marks])
        return self.labels.str.normalize("NFC").astype(object).mask(missing)

    def of_any_kind(self) -> pd.Series:
        distinct = pd.Series(self.text.unique(), dtype=str)
        if np.isfinite(self._floats(distinct)).any() or not distinct.str.match(LIKE_A_NUMBER).mean() <= 0.5:
            return self.numbers(allow_dates=True, read_digit_dates=True)
        if distinct.str.lower().isin(YES_OR_NO).all():
            return self.text.str.lower().map(YES_OR_NO).astype("boolean").reindex(self.labels.index)
        if self.dialect.date_format not in (None, NO_FORMAT) and self._parsed(self.dialect.date_format).notna().any():
            return self.numbers(allow_dates=True)
        return self.categories()

    def _floats(self, text: pd.Series) -> pd.Series:
        """Once the decimal mark is known, the other one may group thousands, and so may a space."""
        if self.dialect.decimal or self.decimal == ",":
            group = r"[.\s']" if self.decimal == "," else r"[,\s']"
            grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{self.decimal}]\d*)?")
            text = text.mask(grouped, text[grouped].str.replace(group, "", regex=True)) if grouped.any() else text
        if self.decimal == ",":
            text = text.str.replace(".", "?").str.replace(",", ".")
        return pd.to_numeric(text, errors="coerce").astype(float)

    def _refuse_unclear_thousands(self, values: pd.Series) -> None:
        """Every cell with the mark could be grouped digits, and the separator or the other cells suggest it."""
        if self.dialect.decimal:
            return
        has_mark = self.text.str.contains(self.decimal, regex=False)
        marked, grouped = self.text[has_mark], rf"[-+]?[1-9]\d{{0,2}}[{self.decimal}]\d{{3}}"
        if not len(marked) or not marked[:100].str.fullmatch(grouped).all() or not marked.str.fullmatch(grouped).all():
            return
        whole = values[~has_mark].abs()
        is_mixed = whole.max() > 0 and marked.str.endswith("0").any() or whole.max() > 10 * values[has_mark].abs().min()
        if is_mixed and whole.max() >= 100 or (self.separator, self.decimal) == (";", "."):
            other, option = ",."[self.decimal == ","], self.dialect.prefix
            first = values[marked.index[0]]
            self._refuse(
                marked.index[0],
                f"may have a decimal mark or a thousands mark.\nPass {option}decimal {self.decimal} if it is "
                f"{first:g}, or {option}decimal {other} if it is {1000 * first:.0f}.",
            )

    def _times(self, values: pd.Series, read_digit_dates: bool) -> pd.Series | None:
        """None if the column holds no dates."""
        given = self.dialect.date_format
        if given not in (None, NO_FORMAT):
            times = self._parsed(given)
            return times if times.notna().mean() > (0.5 if values.notna().all() else 0) else None
        if values.isna().all():
            times = self._parsed("ISO8601")
            return times if times.notna().any() else None
        length = len(self.text.iloc[0])
        if given or length not in DIGIT_DATES or not self.text.str.fullmatch(rf"(?:19|20)\d{{{length - 2}}}").all():
            return None
        pattern, is_clear = DIGIT_DATES[length]
        if (times := self._parsed(pattern)).isna().any():
            return None
        if not (is_clear and read_digit_dates):
            option = f"{self.dialect.prefix}date_format"
            advice = f"Pass {option} {pattern} for dates, or {option} {NO_FORMAT} for numbers."
            self._refuse(self.text.index[0], f"may be a date or a number, as may all the others.\n{advice}")
        return times

    def _parsed(self, pattern: str | None) -> pd.Series:
        """Times that have zones take the offset of the latest."""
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
        return times.dt.tz_convert(pd.to_datetime(text[times.idxmax()], format=pattern).tzinfo)

    def _refuse(self, line: int, cause: str) -> NoReturn:
        raise UsageError(f"{self.file}, line {line}: {self.labels[line][:40]!r} in the column '{self.name}' {cause}")
