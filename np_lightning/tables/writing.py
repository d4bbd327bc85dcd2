"""A DataFrame as a file that a spreadsheet opens safely."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api import types

from np_lightning.errors import UsageError
from np_lightning.storage.files import replacing
from np_lightning.tables.reading import COMPRESSED

#: A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA, NUMBER = r"\s*[=+\-@]", r"\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*"
LARGEST_SHEET, CONTROL_CHARACTERS = 1_048_575, re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_table(path: Path, typed: pd.DataFrame, given: pd.DataFrame, separator: str, decimal: str) -> None:
    """Parquet and workbooks get the ``typed`` values, and a text file each cell as it was ``given``."""
    with replacing(path) as partial:
        if path.suffix.lower() == ".parquet":
            _write_parquet(partial, typed)
        elif path.suffix.lower() == ".xlsx":
            _write_workbook(partial, typed)
        else:
            _write_text(partial, given, separator, decimal)


def _write_parquet(path: Path, table: pd.DataFrame) -> None:
    """A column has one type and a name of its own, which a sheet's need not."""
    if table.columns.has_duplicates:
        raise UsageError(f"Parquet cannot hold two columns called '{table.columns[table.columns.duplicated()][0]}'.")
    table = table.infer_objects()
    mixed = [name for name, column in table.items() if types.infer_dtype(column).startswith("mixed")]
    table.astype(dict.fromkeys(mixed, "string")).to_parquet(path, index=False)


def _write_workbook(path: Path, table: pd.DataFrame) -> None:
    if len(table) > LARGEST_SHEET:
        raise UsageError(f"A sheet holds {LARGEST_SHEET:,} rows, and there are {len(table):,}. Use .csv or .parquet.")
    # A cell can hold neither a time zone nor a control character.
    columns = [as_text(each) if isinstance(each.dtype, pd.DatetimeTZDtype) else each for _, each in table.items()]
    table = pd.concat(columns, axis=1).replace(CONTROL_CHARACTERS, " ", regex=True)
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        table.rename(columns=lambda name: CONTROL_CHARACTERS.sub(" ", name)).to_excel(writer, index=False)
        for row in writer.book.active:
            for cell in row:
                if cell.data_type in ("f", "e"):  # text that openpyxl has taken for a formula or an error
                    cell.data_type = "s"


def _write_text(path: Path, table: pd.DataFrame, separator: str, decimal: str) -> None:
    """With that separator, except that a .tsv has tabs and a .csv has none. pandas compresses by the name."""
    kind = Path(path.stem).suffix if path.suffix.lower() in COMPRESSED else path.suffix
    separator = {".tsv": "\t", ".csv": separator.replace("\t", ",")}.get(kind.lower(), separator)
    table, header = table.infer_objects(), _defused(pd.Series(table.columns))
    columns = [column if column.dtype.kind in "iuf" else _defused(as_text(column)) for _, column in table.items()]
    # The csv module quotes a cell for a carriage return only if that is part of the line's end.
    has_return = any("\r" in "".join(text.tolist()) for text in (header, *columns) if text.dtype.kind not in "iuf")
    pd.concat(columns, axis=1).to_csv(
        path,
        sep=separator,
        decimal=decimal,
        header=header.tolist(),
        index=False,
        float_format="%.15g",
        lineterminator="\r\n" if has_return else None,
    )


def as_text(column: pd.Series) -> pd.Series:
    """Times are in ISO 8601, with their offset and no finer than they need. Text is left as it is."""
    if types.is_bool_dtype(column):
        return column.map({True: "yes", False: "no"}).fillna("")
    if column.dtype.kind != "M":
        return column.astype(str).mask(column.isna(), "")
    times = column.dropna()
    if column.dt.tz is not None:
        return times.map(pd.Timestamp.isoformat).astype(str).reindex(column.index, fill_value="")
    wall = times.to_numpy()
    unit = next(unit for unit in ("D", "s", "ms", "us", "ns") if (wall.astype(f"M8[{unit}]") == wall).all())
    return pd.Series(np.datetime_as_string(wall, unit), times.index).reindex(column.index, fill_value="")  # type: ignore[call-overload]


def _defused(text: pd.Series) -> pd.Series:
    risky = text[text.str.match(FORMULA)]
    risky = risky[~risky.str.fullmatch(NUMBER)]
    return text.mask(text.index.isin(risky.index), "'" + risky)
