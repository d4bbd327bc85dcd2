"""A table's cells, from a DataFrame or from a file as people save it. Those of a CSV file stay text."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from np_lightning.errors import FileWarning, UsageError, suggestion

LARGEST_FILE_BYTES = 200_000_000
SEPARATORS, HEADER_SEARCH_LINES = ",;\t|", 30
#: Spreadsheets of other kinds than .xlsx.
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
#: How to open a compressed text file, by its last suffix.
COMPRESSED: dict[str, Callable[..., io.BufferedIOBase]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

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
    sheet: str | None = None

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
    """``cells`` has numbered columns. Its index is a file's lines, a sheet's rows or a DataFrame's positions."""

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
    if isinstance(columns, str | int):
        columns = next(csv.reader([re.sub(r"[\r\n]+", " ", str(columns))], skipinitialspace=True), [])
    names = [] if columns is None else [str(name).strip() for name in columns]
    return [name for name in names if name]


def read_table(source: Source, columns: list[str], dialect: Dialect, role: str, separator: str | None = None) -> Table:
    """A table that has ``columns``. Messages call a DataFrame by its ``role``.

    ``separator`` is for a file of one column, which shows none.
    """
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, f"The {role} table", dialect)
    elif not isinstance(source, str | Path):
        raise UsageError(f"The {role} must be a pandas DataFrame or a path, got {type(source).__name__}.")
    elif (path := _existing(source)).suffix.lower() in (".xlsx", ".xlsm"):
        table = _read_workbook(path, columns, dialect)
    elif path.suffix.lower() == ".parquet":
        table = _from_frame(_read_parquet(path), str(path), dialect)
    else:
        table = _read_text(path, columns, dialect, separator)
    for column in columns:
        table.position(column)
    if table.cells.empty:
        raise UsageError(f"{table.name} has no rows under its header.")
    return table


def check_kind(path: Path) -> None:
    """Of a file to read or to write."""
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise UsageError(f"{path} is a kind of file that np-lightning does not know. Use .xlsx, .csv or .parquet.")
    if path.suffix.lower() == ".parquet" and find_spec("pyarrow") is None:
        raise UsageError(f"{path} needs pyarrow. Install it with: pip install 'np-lightning[parquet]'")


def _existing(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        raise UsageError(f"There is no file {name}.")
    check_kind(path)
    _check_size(str(name), path.stat().st_size)
    return path


def _check_size(name: str, size: int) -> None:
    if size > LARGEST_FILE_BYTES:
        raise UsageError(f"{name} is larger than the limit of {LARGEST_FILE_BYTES // 10**6} MB. Split it.")


def _from_frame(frame: pd.DataFrame, name: str, dialect: Dialect) -> Table:
    """An index that has a name, as a time series' does, counts as a column."""
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels).reset_index(drop=True)
    header = [str(each) for each in frame]
    return Table(name, header, frame.set_axis(range(len(header)), axis=1), dialect, row_word="row")


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (ValueError, OSError) as error:
        raise UsageError(f"{path} is not a whole Parquet file: {error}") from error


def _read_workbook(path: Path, columns: list[str], dialect: Dialect) -> Table:
    """The first sheet that has the columns. Its cells keep their types."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(f"{path}, unpacked,", sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # of styles and features that have no bearing on values
            sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise UsageError(f"{path} is damaged, has a password, or is not an .xlsx workbook.") from error
    starts = {name: cells[:HEADER_SEARCH_LINES].map(str).to_numpy().tolist() for name, cells in sheets.items()}
    above, sheet = _find_header(path, starts, columns)
    if others := [name for name in sheets if name != sheet and any(not _absent(columns, row) for row in starts[name])]:
        message = f"{path}: the sheet '{sheet}' is read, and not '{others[0]}', which has the same columns."
        warnings.warn(message, FileWarning, stacklevel=3)
    cells = sheets[sheet].iloc[above + 1 :].rename(lambda row: row + 1)
    cells = cells.mask(cells == "").dropna(how="all")
    return Table(f"{path}, sheet '{sheet}'", starts[sheet][above], cells, dialect, row_word="row")


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() == ".zip":
        raise UsageError(f"{path} is an archive. Unpack it, and name the table that it holds.")
    if path.suffix.lower() not in COMPRESSED:
        return path.read_bytes()
    try:
        with COMPRESSED[path.suffix.lower()](path) as file:
            content = file.read(LARGEST_FILE_BYTES + 1)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise UsageError(f"{path} is not a whole {path.suffix} file: {error}") from error
    _check_size(f"{path}, unpacked,", len(content))
    return content


def _as_lines(content: bytes, dialect: Dialect) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), dialect.encoding, newline="")


def _read_text(path: Path, columns: list[str], dialect: Dialect, separator: str | None) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_FILE_BYTES))
    preferred = ";" if dialect.decimal == "," else separator or ","
    content = _unpacked(path)
    try:
        starts = {}
        for each in dict.fromkeys(preferred + SEPARATORS):
            with _as_lines(content, dialect) as file:
                starts[each] = list(itertools.islice(csv.reader(file, delimiter=each), HEADER_SEARCH_LINES))
        above, separator = _find_header(path, starts, columns)
        cells = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            header=None,  # with a header, pandas would silently shift the columns of longer rows
            skiprows=above,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            encoding=dialect.encoding,
        ).fillna("")
        with _as_lines(content, dialect) as file:  # pandas tells neither lines nor widths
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
    """The first row that names all of ``columns``, under one of the separators or sheets, and which that is."""
    near_misses = []
    for way, rows in starts.items():
        for above, names in enumerate(rows):
            if not (absent := _absent(columns, names)):
                return above, way
            near_misses.append((len(absent), -len(names), above, absent[0], [name.strip() for name in names]))
    if not near_misses:
        raise UsageError(f"{path} is empty.")
    *_, column, names = min(near_misses)
    raise MissingColumn(str(path), column, names)


def _absent(columns: list[str], names: list[str]) -> list[str]:
    return [column for column in columns if plain(column) not in map(plain, names)]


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
