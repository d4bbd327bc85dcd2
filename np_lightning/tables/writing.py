"""A DataFrame as a file that a spreadsheet opens safely."""

import io
import math
import re
import warnings
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from pandas.api import types

from np_lightning.errors import FileWarning, UsageError
from np_lightning.storage.files import replacing
from np_lightning.tables.formats import kinds
from np_lightning.tables.formats.apostrophes import protected

#: What a sheet holds: rows under the header, characters in a cell, and digits of a number.
MAX_SHEET_ROWS, MAX_CELL_LENGTH, MAX_DIGITS = 1_048_575, 32_767, 15
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_room(path: Path | None, rows: int) -> None:
    """Refuses a result that the file cannot hold. It can be asked before the work."""
    if path is not None and path.suffix.lower() == ".xlsx" and rows > MAX_SHEET_ROWS:
        raise UsageError(f"A sheet holds {MAX_SHEET_ROWS:,} rows, and there are {rows:,}. Use .csv or .parquet.")


def write_table(path: Path, typed: pd.DataFrame, given: pd.DataFrame, separator: str, decimal: str) -> None:
    """Parquet and workbooks get the ``typed`` values, and a text file each cell as it was ``given``."""
    check_room(path, len(typed))
    with replacing(path) as partial:
        if path.suffix.lower() == ".parquet":
            _write_parquet(partial, typed)
        elif path.suffix.lower() == ".xlsx":
            _write_workbook(partial, typed)
        else:
            # A .tsv has tabs, and a .csv has none.
            separator = {".tsv": "\t", ".csv": separator.replace("\t", ",")}.get(kinds.inner_suffix(path), separator)
            content, compression = _text_file(given, separator, decimal), kinds.COMPRESSED.get(path.suffix.lower())
            partial.write_bytes(compression.compress(content) if compression else content)


def _write_parquet(path: Path, table: pd.DataFrame) -> None:
    """A column has one type and a name of its own, which a sheet's need not."""
    if table.columns.has_duplicates:
        raise UsageError(f"Parquet cannot hold two columns called '{table.columns[table.columns.duplicated()][0]}'.")
    table = table.infer_objects()
    for name, column in table.items():
        if types.infer_dtype(column).startswith("mixed"):
            table[name] = as_text(column).astype("string").mask(column.isna())
    table.to_parquet(path, index=False)


def _write_workbook(path: Path, table: pd.DataFrame) -> None:
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    columns = [[name, *column.astype(object).mask(column.isna(), None)] for name, column in table.items()]
    for row in zip(*columns, strict=True):
        sheet.append([_sheet_cell(sheet, value) for value in row])
    book.save(path)


def _sheet_cell(sheet: Any, value: Any) -> Any:
    """What a cell cannot hold becomes text: a time zone, an infinity, or an id with more digits than it keeps."""
    if isinstance(value, date | time | timedelta):
        if getattr(value, "tzinfo", None) is None:
            return value
    elif types.is_integer(value):
        if abs(value) < 10**MAX_DIGITS:
            return value
    elif value is None or types.is_bool(value) or (types.is_number(value) and math.isfinite(value)):
        return value
    text = value.isoformat() if isinstance(value, date | time) else _cell_text(value)
    if len(text) > MAX_CELL_LENGTH:
        warnings.warn(f"A sheet's cell holds {MAX_CELL_LENGTH:,} characters, so longer text is cut.", FileWarning, 2)
    cell = WriteOnlyCell(sheet, CONTROL_CHARACTERS.sub(" ", text))
    cell.data_type = "s"  # openpyxl takes some text for a formula or an error
    return cell


def _text_file(table: pd.DataFrame, separator: str, decimal: str) -> bytes:
    table, header, content = table.infer_objects(), protected(pd.Series(table.columns)), io.BytesIO()
    columns = [column if column.dtype.kind in "iuf" else protected(as_text(column)) for _, column in table.items()]
    # The csv module quotes a cell for a carriage return only if that is part of the line's end.
    has_return = any("\r" in "".join(text.tolist()) for text in (header, *columns) if text.dtype.kind not in "iuf")
    pd.concat(columns, axis=1).to_csv(
        content,
        sep=separator,
        decimal=decimal,
        header=header.tolist(),
        index=False,
        float_format="%.15g",
        lineterminator="\r\n" if has_return else None,
    )
    return content.getvalue()


def as_text(column: pd.Series) -> pd.Series:
    """Times are in ISO 8601, with their offset and no finer than they need, and durations are H:MM:SS."""
    if types.is_bool_dtype(column):
        return column.map({True: "yes", False: "no"}).fillna("")
    if column.dtype.kind in "mOS" and types.infer_dtype(column) != "string":
        return column.astype(object).map(_cell_text, na_action="ignore").astype(str).mask(column.isna(), "")
    if column.dtype.kind != "M":
        return column.astype(str).mask(column.isna(), "")
    times = column.dropna()
    if column.dt.tz is not None:
        return times.map(pd.Timestamp.isoformat).astype(str).reindex(column.index, fill_value="")
    wall = times.to_numpy()
    unit = next(unit for unit in ("D", "s", "ms", "us", "ns") if (wall.astype(f"M8[{unit}]") == wall).all())
    return pd.Series(np.datetime_as_string(wall, unit), times.index).reindex(column.index, fill_value="")  # type: ignore[call-overload]


def _cell_text(value: Any) -> str:
    if isinstance(value, bytes):  # such as a geometry, which GIS programs also read as hexadecimal digits
        text = value.decode(errors="replace")
        return text if text.isprintable() and "\ufffd" not in text else value.hex()
    if not isinstance(value, timedelta):
        return str(value)
    hours, rest = divmod(abs(value), timedelta(hours=1))
    seconds = f"{rest.total_seconds() % 60:09.6f}".rstrip("0").removesuffix(".")
    return f"{'-' if value < timedelta() else ''}{hours}:{rest // timedelta(minutes=1):02}:{seconds}"
