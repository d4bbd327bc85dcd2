"""A table's cells, from a DataFrame or from a file as people save it. A file's cells stay text."""

import csv
import itertools
import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from np_lightning.errors import FileWarning, UsageError, suggestion

LARGEST_FILE_BYTES = 200_000_000
SEPARATORS, HEADER_SEARCH_LINES = ",;\t|", 30
SUMMARY_LABELS = ("total", "totals", "grand total", "sum", "average", "mean")

Source: TypeAlias = str | Path | pd.DataFrame
Names = str | Sequence[str]
Marks = str | float | Sequence[str | float]


@dataclass(frozen=True)
class Dialect:
    """What cannot be told from a file. ``prefix`` is how the options are spelt, for messages."""

    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    missing: Marks | None = None
    encoding: str = "utf-8-sig"
    prefix: str = "--"

    @property
    def marks(self) -> list[str]:
        given = [self.missing] if isinstance(self.missing, str | int | float) else self.missing or []
        return [str(mark).strip().lower() for mark in given]


class MissingColumn(UsageError):
    def __init__(self, table: str, column: str, header: list[str]) -> None:
        shown = ", ".join(header)[:200]
        super().__init__(f"{table} has no column '{column}'.{suggestion(column, header)} Its header reads: {shown!r}.")
        self.column = column


@dataclass(frozen=True)
class Table:
    """``cells`` has numbered columns. Its index is each row's line in a file, or its position in a DataFrame."""

    name: str
    header: list[str]
    cells: pd.DataFrame
    dialect: Dialect
    separator: str | None = None
    row_word: str = "line"

    def __getitem__(self, column: str) -> pd.Series:
        return self.cells[self.position(column)].rename(column)

    def position(self, column: str) -> int:
        positions = [index for index, name in enumerate(self.header) if plain(name) == plain(column)]
        if not positions:
            raise MissingColumn(self.name, column, self.header)
        if len(positions) > 1:
            positions = [index for index in positions if self.header[index].strip() == column]
        if len(positions) != 1:
            raise UsageError(f"{self.name} has several columns called '{column}'. Rename one.")
        return positions[0]

    def place(self, row: int) -> str:
        return f"{self.row_word} {row}"


def plain(text: str) -> str:
    """Without the differences of case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_list(columns: Names | None) -> list[str]:
    """A string is split at its commas, like a line of CSV, so a name that has one goes in double quotes."""
    if isinstance(columns, str):
        columns = next(csv.reader([re.sub(r"[\r\n]+", " ", columns)], skipinitialspace=True), [])
    names = [] if columns is None else [str(name).strip() for name in columns]
    return [name for name in names if name]


def read_table(source: Source, columns: list[str], dialect: Dialect, role: str, separator: str | None = None) -> Table:
    """A table that has ``columns``. Messages call a DataFrame by its ``role``.

    ``separator`` is for a file of one column, which shows none.
    """
    if isinstance(source, pd.DataFrame):
        cells = source.reset_index(drop=True).set_axis(range(source.shape[1]), axis=1)
        table = Table(f"The {role} table", [str(name) for name in source], cells, dialect, row_word="row")
        for column in columns:
            table.position(column)
    else:
        table = _read_text(_existing(source), columns, dialect, separator)
    if table.cells.empty:
        raise UsageError(f"{table.name} has no rows under its header.")
    return table


def without_summary(table: Table) -> Table:
    """Drops the last row if its first text says "Total" or the like, as no other cell of that column does."""
    last = table.cells.iloc[-1].dropna().astype(str).str.strip()
    for position, label in last[last != ""].iloc[:1].items():
        column = table.cells[position]
        if label.lower().rstrip(":") in SUMMARY_LABELS and (column == column.iloc[-1]).sum() == 1:
            message = f"{table.name}, {table.place(last.name)}: the row {label!r} is taken for a summary, and left out."
            warnings.warn(message, FileWarning, stacklevel=2)
            return replace(table, cells=table.cells.iloc[:-1])
    return table


def _existing(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        raise UsageError(f"There is no file {name}.")
    if path.stat().st_size > LARGEST_FILE_BYTES:
        raise UsageError(f"{name} is larger than the limit of {LARGEST_FILE_BYTES // 10**6} MB. Split it.")
    return path


def _read_text(path: Path, columns: list[str], dialect: Dialect, separator: str | None) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_FILE_BYTES))
    preferred = ";" if dialect.decimal == "," else separator or ","
    try:
        starts = {}
        for each in dict.fromkeys(preferred + SEPARATORS):
            with path.open(encoding=dialect.encoding, newline="") as file:
                starts[each] = list(itertools.islice(csv.reader(file, delimiter=each), HEADER_SEARCH_LINES))
        above, separator = _find_header(path, starts, columns)
        cells = pd.read_csv(
            path,
            sep=separator,
            header=None,  # with a header, pandas would silently shift the columns of longer rows
            skiprows=above,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            encoding=dialect.encoding,
        ).fillna("")
        with path.open(encoding=dialect.encoding, newline="") as file:  # pandas tells neither lines nor widths
            reader = csv.reader(file, delimiter=separator)
            last_lines, widths = np.array([(reader.line_num, len(row)) for row in reader]).T
    except (UnicodeError, LookupError) as error:
        raise UsageError(
            f"{path} is not {dialect.encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, or pass "
            f"{dialect.prefix}encoding, such as cp1252 or utf-16."
        ) from error
    except (pd.errors.ParserError, csv.Error) as error:
        raise UsageError(
            f"{path} has a row with more fields than its header, or an unclosed quote: {str(error).strip()}. "
            f"For decimal commas in a file of one column, pass {dialect.prefix}decimal ,"
        ) from error
    read = slice(above, above + len(cells))
    cells.index = pd.Index(np.r_[0, last_lines][read] + 1)
    is_filled = cells.apply(lambda column: column.str.strip() != "").any(axis=1)
    table = Table(str(path), cells.iloc[0].tolist(), cells[is_filled].iloc[1:], dialect, separator)
    _check_short_rows(table, pd.Series(widths[read], cells.index)[table.cells.index], columns)
    return table


def _find_header(path: Path, starts: dict[str, list[list[str]]], columns: list[str]) -> tuple[int, str]:
    """The first row that names all of ``columns``, in one of the ways to read the file's start, and which way."""
    near_misses = []
    for above, (way, rows) in itertools.product(range(HEADER_SEARCH_LINES), starts.items()):
        if above < len(rows):
            names = [name.strip() for name in rows[above]]
            absent = [column for column in columns if plain(column) not in map(plain, names)]
            if not absent:
                return above, way
            near_misses.append((len(absent), -len(names), above, absent[0], names))
    if not near_misses:
        raise UsageError(f"{path} is empty.")
    *_, column, names = min(near_misses)
    raise MissingColumn(str(path), column, names)


def _check_short_rows(table: Table, widths: pd.Series, columns: list[str]) -> None:
    """A short row may have left off empty last cells, or lost one in the middle and so shifted the rest."""
    full, short = table.cells[widths >= widths.max()], widths[widths < widths.max()]
    wanted = [table.position(name) for name in columns]
    for width, lines in short.groupby(short).groups.items():
        if width > max(wanted) + 1 or width <= min(wanted):
            continue
        own, following, last = map(_loosely, (full[width - 1], full[width], table.cells[width - 1][lines]))
        gap = 2 * (own.max() - own.min())
        shifted = ~last.between(own.min() - gap, own.max() + gap) & last.between(following.min(), following.max())
        if shifted.any():
            raise UsageError(
                f"{table.name}, line {shifted.idxmax()} has {width} cells where others have {widths.max()}, and "
                f"its last fits '{table.header[width]}' and not '{table.header[width - 1]}'. "
                "Add a separator for each empty cell."
            )
    if len(short):
        more = f" and {len(short) - 1:,} more have" if len(short) > 1 else " has"
        message = f"{table.name}: line {short.index[0]}{more} fewer cells than others. The last ones count as empty."
        warnings.warn(message, FileWarning, stacklevel=3)


def _loosely(text: pd.Series) -> pd.Series:
    return pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
