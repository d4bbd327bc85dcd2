"""Reading CSV and TSV files as people save them. Every cell stays text until a column is asked for as numbers."""

import csv
import itertools
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError, suggestion

LARGEST_FILE_BYTES = 200_000_000
SEPARATORS, HEADER_SEARCH_LINES = ",;\t|", 30
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")


@dataclass
class Dialect:
    """What cannot be told from a file. ``prefix`` is how the options are spelt, for messages."""

    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    missing: str | float | None = None
    encoding: str = "utf-8-sig"
    prefix: str = "--"


def column_list(columns: str | list[str] | None) -> list[str]:
    """A string is split at its commas, like a line of CSV, so a name that has one goes in double quotes."""
    names = next(csv.reader([columns], skipinitialspace=True), []) if isinstance(columns, str) else columns or []
    return [name.strip() for name in names if name.strip()]


class TableFile:
    """The header is the first line that names all of ``columns``, which also tells the separator."""

    def __init__(self, path: str | Path, columns: list[str], dialect: Dialect) -> None:
        self.path, self.dialect = Path(path).expanduser(), dialect
        if not self.path.is_file():
            raise UsageError(f"There is no file {path}.")
        if self.path.stat().st_size > LARGEST_FILE_BYTES:
            raise UsageError(f"{path} is larger than the limit of {LARGEST_FILE_BYTES // 10**6} MB. Split it.")
        self.dates: set[str] = set()
        self.decimal = dialect.decimal or "."
        try:
            above, self.separator = self._find_header(columns)
            cells = pd.read_csv(
                self.path,
                sep=self.separator,
                header=None,  # with a header, pandas would silently shift the columns of longer rows
                skiprows=above,
                dtype=str,
                keep_default_na=False,
                skip_blank_lines=False,
                encoding=dialect.encoding,
            ).fillna("")
        except (UnicodeError, LookupError) as error:
            raise UsageError(
                f"{path} is not {dialect.encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, or pass "
                f"{dialect.prefix}encoding, such as cp1252 or utf-16."
            ) from error
        except (pd.errors.ParserError, csv.Error) as error:
            cause = str(error).rpartition("C error: ")[2].strip()
            raise UsageError(
                f"{path} has a row with more fields than its header, or an unclosed quote: {cause}."
            ) from error
        self.header: list[str] = cells.iloc[0].tolist()
        cells.index += above + 1  # line numbers
        self.cells = cells.iloc[1:][cells.iloc[1:].apply(lambda column: column.str.strip() != "").any(axis=1)]
        if self.cells.empty:
            raise UsageError(f"{path} has no rows under its header.")

    def text(self, column: str) -> pd.Series:
        positions = [index for index, name in enumerate(self.header) if _key(name) == _key(column)]
        if len(positions) > 1:
            positions = [index for index in positions if self.header[index].strip() == column]
        if len(positions) != 1:
            raise UsageError(f"{self.path} has several columns called '{column}'. Rename one.")
        return self.cells[positions[0]].str.strip()

    def labels(self, columns: list[str]) -> pd.DataFrame:
        return pd.DataFrame(
            {index: self.text(name).str.normalize("NFC") for index, name in enumerate(columns)}, index=self.cells.index
        )

    def numbers(self, columns: list[str], allow_dates: bool = False) -> np.ndarray:
        """[rows, columns], with NaN where a value is missing. A date is a number of days since 1970."""
        return np.stack([self._numbers(column, allow_dates) for column in columns], axis=1)

    def _numbers(self, column: str, allow_dates: bool) -> np.ndarray:
        text = self.text(column).str.replace("\u2212", "-")
        absent = text.str.lower().isin([*MISSING, str(self.dialect.missing).lower()])
        text = text.mask(absent)
        digits = text
        if self.dialect.decimal == "," or (
            self.dialect.decimal is None and self.separator == ";" and text.str.contains(",").any()
        ):
            self.decimal = ","
            digits = text.str.replace(".", "?").str.replace(",", ".")  # there a point groups thousands
        values = pd.to_numeric(digits, errors="coerce").astype(float)
        if allow_dates and not absent.all() and (values.isna().all() or self.dialect.date_format):
            dates = pd.to_datetime(text, format=self.dialect.date_format or "ISO8601", errors="coerce", utc=True)
            if dates.notna().any():
                self.dates.add(column)
                values = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        if (bad := ~np.isfinite(values) & ~absent).any():
            line, option = bad.idxmax(), self.dialect.prefix
            remedy = f"Write it without units or thousands separators. Pass {option}decimal , for decimal commas, "
            remedy += f"{option}date_format (such as %d/%m/%Y) for dates, " * allow_dates
            wanted = "date" if column in self.dates else "finite number"
            raise UsageError(
                f"{self.path}, line {line}: {text[line][:40]!r} in the column '{column}' is not a {wanted}.\n"
                f"{remedy}or {option}missing for a mark of missing values."
            )
        return values.mask(values == pd.to_numeric(str(self.dialect.missing), errors="coerce")).to_numpy()

    def _find_header(self, columns: list[str]) -> tuple[int, str]:
        with self.path.open(encoding=self.dialect.encoding, newline="") as file:
            lines = list(itertools.islice(file, HEADER_SEARCH_LINES))
        candidates = []
        for (above, line), separator in itertools.product(enumerate(lines), SEPARATORS):
            names = [name.strip() for name in next(csv.reader([line], delimiter=separator), [])]
            absent = [column for column in columns if _key(column) not in map(_key, names)]
            if not absent:
                return above, separator
            candidates.append((len(absent), -len(names), above, absent[0], names))
        if not candidates:
            raise UsageError(f"{self.path} is empty.")
        *_, column, names = min(candidates)
        shown = ", ".join(names)[:200]
        raise UsageError(
            f"{self.path} has no column '{column}'.{suggestion(column, names)} Its header reads: {shown!r}."
        )


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
