"""Reading CSV and TSV files as people save them. Every cell stays text until a column is asked for as numbers."""

import csv
import itertools
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from np_lightning.errors import FileWarning, UsageError, suggestion
from np_lightning.tables.table_cells import MISSING as MISSING
from np_lightning.tables.table_cells import Cells
from np_lightning.tables.table_cells import Dialect as Dialect

LARGEST_FILE_BYTES = 200_000_000
SEPARATORS, HEADER_SEARCH_LINES = ",;\t|", 30
SUMMARY_LABELS = ("total", "totals", "grand total", "sum", "average", "mean")
DAY = pd.Timedelta(days=1)


def in_days(times: pd.Series) -> pd.Series:
    """Since 1970. A time with no zone counts as UTC."""
    return (times - pd.Timestamp("1970-01-01", tz=times.dt.tz and "UTC")) / DAY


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
            ends, widths = np.array(list(self._line_and_width_of_rows())).T
        except (UnicodeError, LookupError) as error:
            raise UsageError(
                f"{path} is not {dialect.encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, or pass "
                f"{dialect.prefix}encoding, such as cp1252 or utf-16."
            ) from error
        except (pd.errors.ParserError, csv.Error) as error:
            cause = str(error).rpartition("C error: ")[2].strip()
            raise UsageError(
                f"{path} has a row with more fields than its header, or an unclosed quote: {cause}. "
                f"For decimal commas in a file of one column, pass {dialect.prefix}decimal ,"
            ) from error
        self.header: list[str] = cells.iloc[0].tolist()
        cells.index = pd.Index(np.r_[0, ends][above : above + len(cells)] + 1)  # the line on which each row starts
        self.cells = cells.iloc[1:][cells.iloc[1:].apply(lambda column: column.str.strip() != "").any(axis=1)]
        if self.cells.empty:
            raise UsageError(f"{path} has no rows under its header.")
        self._check_short_rows(pd.Series(widths[above : above + len(cells)], cells.index)[self.cells.index], columns)

    def text(self, column: str) -> pd.Series:
        return self.cells[self._position(column)].str.strip()

    def labels(self, columns: list[str]) -> pd.DataFrame:
        return pd.DataFrame(
            {index: self.text(name).str.normalize("NFC") for index, name in enumerate(columns)}, index=self.cells.index
        )

    def numbers(self, columns: list[str], allow_dates: bool = False) -> np.ndarray:
        """[rows, columns], with NaN where a value is missing. A date is a number of days since 1970."""
        found = [self.column(name, "numbers or dates" if allow_dates else "numbers") for name in columns]
        found = [in_days(each) if name in self.dates else each for name, each in zip(columns, found, strict=True)]
        return np.stack([each.to_numpy() for each in found], axis=1)

    def column(self, name: str, kind: str = "any") -> pd.Series:
        """With a type of its own, indexed by line. ``kind`` may be numbers, numbers or dates, or categories."""
        cells = Cells(self.text(name), name, str(self.path), self.dialect, self.separator)
        if kind == "categories":
            return cells.categories()
        values = cells.of_any_kind() if kind == "any" else cells.numbers(allow_dates=kind != "numbers")
        self.dates |= {name} if values.dtype.kind == "M" else set()
        self.decimal = "," if cells.decimal == "," and values.dtype.kind == "f" else self.decimal
        return values

    def drop_summary_row(self) -> None:
        """The last row, if its first text says "Total" or the like, as no other cell of that column does."""
        last = self.cells.iloc[-1].str.strip()
        position = (last != "").idxmax()
        if (
            last[position].lower().rstrip(":") in SUMMARY_LABELS
            and (self.cells[position] == self.cells.iloc[-1, position]).sum() == 1
        ):
            message = f"{self.path}, line {last.name}: the row {last[position]!r} is taken for a summary, and left out."
            warnings.warn(message, FileWarning, stacklevel=2)
            self.cells = self.cells.iloc[:-1]

    def warn_of_like_labels(self, columns: list[str]) -> None:
        """Labels that differ only in case, spacing or a full stop are seldom meant to differ, but may be."""
        for name in columns:
            labels = self.text(name).str.normalize("NFC").drop_duplicates()
            keys = labels.map(_key).str.rstrip(".")
            if keys.duplicated().any():
                first, second = labels[keys == keys[keys.duplicated()].iloc[0]][:2].items()
                message = (
                    f"{self.path}: {first[1]!r} on line {first[0]} and {second[1]!r} on line {second[0]} count as "
                )
                warnings.warn(f"{message}different values of the column '{name}'.", FileWarning, stacklevel=2)

    def _position(self, column: str) -> int:
        positions = [index for index, name in enumerate(self.header) if _key(name) == _key(column)]
        if len(positions) > 1:
            positions = [index for index in positions if self.header[index].strip() == column]
        if len(positions) != 1:
            raise UsageError(f"{self.path} has several columns called '{column}'. Rename one.")
        return positions[0]

    def _line_and_width_of_rows(self) -> Iterator[tuple[int, int]]:
        """Each row's last line and number of fields, neither of which pandas tells."""
        with self.path.open(encoding=self.dialect.encoding, newline="") as file:
            reader = csv.reader(file, delimiter=self.separator)
            yield from ((reader.line_num, len(row)) for row in reader)

    def _check_short_rows(self, widths: pd.Series, columns: list[str]) -> None:
        """A short row may have left off empty last cells, or lost one in the middle and so shifted the rest."""
        full, short = self.cells[widths >= widths.max()], widths[widths < widths.max()]
        wanted = [self._position(name) for name in columns]
        for width, lines in short.groupby(short).groups.items():
            if width > max(wanted) + 1 or width <= min(wanted):
                continue
            own, following, last = (
                _loosely(part) for part in (full[width - 1], full[width], self.cells[width - 1][lines])
            )
            gap = 2 * (own.max() - own.min())
            shifted = ~last.between(own.min() - gap, own.max() + gap) & last.between(following.min(), following.max())
            if shifted.any():
                raise UsageError(
                    f"{self.path}, line {shifted.idxmax()} has {width} cells where others have {widths.max()}, and "
                    f"its last fits '{self.header[width]}' and not '{self.header[width - 1]}'. "
                    "Add a separator for each empty cell."
                )
        if len(short):
            more = f" and {len(short) - 1:,} more have" if len(short) > 1 else " has"
            message = f"{self.path}: line {short.index[0]}{more} fewer cells than others. The last ones count as empty."
            warnings.warn(message, FileWarning, stacklevel=3)

    def _find_header(self, columns: list[str]) -> tuple[int, str]:
        csv.field_size_limit(max(csv.field_size_limit(), LARGEST_FILE_BYTES))
        preferred = ";" if self.dialect.decimal == "," else self.dialect.separator or ","
        rows = {}
        for separator in dict.fromkeys(preferred + SEPARATORS):
            with self.path.open(encoding=self.dialect.encoding, newline="") as file:
                rows[separator] = list(itertools.islice(csv.reader(file, delimiter=separator), HEADER_SEARCH_LINES))
        candidates = []
        for above, separator in itertools.product(range(HEADER_SEARCH_LINES), rows):
            if above >= len(rows[separator]):
                continue
            names = [name.strip() for name in rows[separator][above]]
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


def _loosely(text: pd.Series) -> pd.Series:
    return pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
