"""A DataFrame as a file that a spreadsheet opens safely."""

from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api import types

from np_lightning.storage.files import replacing

#: A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA, NUMBER = r"\s*[=+\-@]", r"\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*"


def write_table(path: Path, table: pd.DataFrame, separator: str, decimal: str) -> None:
    """With that separator, except that a .tsv has tabs and a .csv has none."""
    separator = {".tsv": "\t", ".csv": separator.replace("\t", ",")}.get(path.suffix.lower(), separator)
    header = _defused(pd.Series(table.columns))
    columns = [column if column.dtype.kind in "iuf" else _defused(as_text(column)) for _, column in table.items()]
    # The csv module quotes a cell for a carriage return only if that is part of the line's end.
    has_return = any("\r" in "".join(text.tolist()) for text in (header, *columns) if text.dtype.kind not in "iuf")
    with replacing(path) as partial:
        pd.concat(columns, axis=1).to_csv(
            partial,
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
