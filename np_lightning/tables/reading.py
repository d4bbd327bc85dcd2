"""A table's cells, from a DataFrame or from a file as people save it. Those of a CSV file stay text."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

import pandas as pd
from pandas.api import types

from np_lightning.errors import FileWarning, UsageError, suggestion
from np_lightning.tables.formats import kinds
from np_lightning.tables.formats.delimited import DelimitedFile
from np_lightning.tables.formats.workbook import Sheet, Workbook

SEPARATORS, HEADER_SEARCH_LINES = ",;\t|", 30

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

    ``separator`` is for a file of one column, which shows none. The dialect's sheet is that of this source alone, so
    the table's own dialect has none.
    """
    sheet, dialect = dialect.sheet, replace(dialect, sheet=None)
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, f"The {role} table", columns, dialect)
    elif not isinstance(source, str | Path):
        raise UsageError(f"The {role} must be a pandas DataFrame or a path, got {type(source).__name__}.")
    elif (path := _existing(source)).suffix.lower() in kinds.WORKBOOKS:
        remedy = "keep it as the only visible one" if role == "targets" else f"name it with {dialect.prefix}sheet"
        table = _read_workbook(Workbook(path), sheet, columns, dialect, remedy)
    elif path.suffix.lower() == ".parquet":
        from np_lightning.tables.formats.parquet import read_parquet  # pyarrow is optional

        table = _from_frame(read_parquet(path), str(path), columns, dialect)
    else:
        table = _read_text(path, columns, dialect, separator)
    for column in columns:
        table.position(column)
    if table.cells.empty:
        raise UsageError(f"{table.name} has no rows under its header.")
    return table


def _existing(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        raise UsageError(f"There is no file {name}.")
    kinds.check_readable(path)
    return path


def _from_frame(frame: pd.DataFrame, name: str, columns: list[str], dialect: Dialect) -> Table:
    """An index that has a name, as a time series' does, counts as a column."""
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels).reset_index(drop=True)
    header = [str(each) for each in frame]
    table = Table(name, header, frame.set_axis(range(len(header)), axis=1), dialect, row_word="row")
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "mM":  # which pandas 2 does not count as times
            table.cells[position] = table.cells[position].array.__arrow_array__().to_pandas(date_as_object=False)
    for column in columns:
        if types.infer_dtype(table[column]) == "bytes":  # as NetCDF and HDF5 store text
            try:
                table.cells[table.position(column)] = table[column].astype(object).str.decode("utf-8")
            except UnicodeError as error:
                raise UsageError(f"{name}: the column '{column}' holds binary data, not numbers or text.") from error
    return table


def _read_workbook(book: Workbook, named: str | None, columns: list[str], dialect: Dialect, remedy: str) -> Table:
    """The named sheet, or the first visible one that has the columns and rows under them. Cells keep their types."""
    if named is None:
        names = [name for name in book.names if name not in book.hidden]
    elif not (names := [name for name in book.names if plain(name) == plain(str(named))]):
        raise UsageError(f"{book.path} has no sheet '{named}'. Its sheets are: {', '.join(book.names)[:200]}.")
    sheets = book.sheets(names)
    starts = {name: _first_rows(sheet) for name, sheet in sheets.items()}
    headers = {name: above for name, rows in starts.items() if (above := _header_among(rows, columns)) is not None}
    filled = [name for name, above in headers.items() if above + 1 < len(sheets[name].values)]
    if not filled and named is None:
        for name, sheet in book.sheets(book.hidden).items():
            if _header_among(_first_rows(sheet), columns) is not None:
                raise UsageError(
                    f"{book.path}: the sheet '{name}' has the columns, but is hidden. To read it, {remedy}."
                )
    above, name = _find_header(book.path, {filled[0]: starts[filled[0]]} if filled else starts, columns)
    if filled[1:]:
        message = f"{book.path}: the sheet '{name}' is read, and not '{filled[1]}', which has the same columns."
        warnings.warn(f"{message} For another, {remedy}.", FileWarning, stacklevel=3)

    sheet, rows = sheets[name], sorted(sheets[name].values)
    top, body = sheet.cells(rows[:HEADER_SEARCH_LINES]).iloc[above].dropna(), sheet.cells(rows[above + 1 :])
    letters = top.index.union(body.columns)
    header = [str(top.get(letter, "")) for letter in letters]
    cells = body.reindex(columns=letters).set_axis(range(len(header)), axis=1).dropna(how="all")
    table = Table(f"{book.path}, sheet '{name}'", header, cells, dialect, row_word="row")
    wanted = {letters[table.position(column)]: column for column in columns}
    for row, letter in sheet.uncalculated:
        if row > rows[above] and letter in wanted:
            raise UsageError(
                f"{table.name}, row {row}: the formula in the column '{wanted[letter]}' has no saved value. "
                "Open the workbook in a spreadsheet, let it calculate, and save it."
            )
    return table


def _first_rows(sheet: Sheet) -> list[list[str]]:
    rows = sheet.cells(sorted(sheet.values)[:HEADER_SEARCH_LINES]).to_numpy()
    return [[str(cell) for cell in row[pd.notna(row)]] for row in rows]


def _read_text(path: Path, columns: list[str], dialect: Dialect, separator: str | None) -> Table:
    preferred = ";" if dialect.decimal == "," else separator or ","
    file = DelimitedFile(path, dialect.encoding)
    try:
        starts = {each: file.first_rows(each, HEADER_SEARCH_LINES) for each in dict.fromkeys(preferred + SEPARATORS)}
        above, separator = _find_header(path, starts, columns)
        cells, widths = file.cells(separator, above)
    except (UnicodeError, LookupError, MissingColumn) as error:
        if file.is_binary() and dialect.encoding.startswith("utf-8"):
            raise UsageError(f"{path} is not a text file. Save the table as .csv, .xlsx or .parquet.") from error
        if isinstance(error, MissingColumn):
            raise
        raise UsageError(
            f"{path} is not {dialect.encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, or pass "
            f"{dialect.prefix}encoding, such as cp1252 or utf-16."
        ) from error
    except (pd.errors.ParserError, csv.Error) as error:
        raise UsageError(
            f"{path} has a row with more fields than its header, or an unclosed quote: {str(error).strip()}. "
            f"For decimal commas in a file of one column, pass {dialect.prefix}decimal ,"
        ) from error
    table = Table(str(path), starts[separator][above], cells.iloc[1:], dialect, separator)
    _check_short_rows(table, widths.iloc[1:], columns)
    return table


def _find_header(path: Path, starts: dict[str, list[list[str]]], columns: list[str]) -> tuple[int, str]:
    """The first row that names all of ``columns``, under one of the separators or sheets, and which that is."""
    for way, rows in starts.items():
        if (above := _header_among(rows, columns)) is not None:
            return above, way
    near_misses = [
        (len(absent := _absent(columns, names)), -len(names), above, absent[0], [name.strip() for name in names])
        for rows in starts.values()
        for above, names in enumerate(rows)
        if "".join(names).strip()
    ]
    if not near_misses:
        raise UsageError(f"{path} is empty, or its first {HEADER_SEARCH_LINES} lines are.")
    *_, column, names = min(near_misses)
    raise MissingColumn(str(path), column, names)


def _header_among(rows: list[list[str]], columns: list[str]) -> int | None:
    fitting = (above for above, names in enumerate(rows) if "".join(names).strip() and not _absent(columns, names))
    return next(fitting, None)


def _absent(columns: list[str], names: list[str]) -> list[str]:
    present = set(map(plain, set(names)))
    return [column for column in columns if plain(column) not in present]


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
