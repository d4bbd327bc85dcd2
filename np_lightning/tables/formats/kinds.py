"""The kinds of table file, by the endings of their names."""

import bz2
import gzip
import lzma
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from np_lightning.errors import UsageError

#: What opens and compresses a text file, by its last suffix.
COMPRESSED: dict[str, ModuleType] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOKS, OTHER_WORKBOOKS = (".xlsx", ".xlsm"), (".xls", ".xlsb", ".ods", ".numbers")
ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar", ".zst")
GRIDDED = (".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".grib", ".grib2", ".grb", ".grb2")


def inner_suffix(path: Path) -> str:
    """That of data.csv.gz is .csv."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def check_readable(path: Path) -> None:
    """A file whose ending says nothing is tried as text."""
    _check_known(path)
    if inner_suffix(path) in ARCHIVES:
        raise UsageError(f"{path} is an archive. Unpack it, and name the table that it holds.")
    if inner_suffix(path) in GRIDDED:
        raise UsageError(
            f"{path} holds arrays, not a table. In Python, pass xarray.open_dataset({str(path)!r}).to_dataframe(), "
            "or save that as .csv or .parquet."
        )


def check_writable(path: Path) -> None:
    _check_known(path)
    if inner_suffix(path) not in ("", *TEXT) and path.suffix.lower() not in (".xlsx", ".parquet"):
        raise UsageError(
            f"Cannot write a table as {path}. Its name must end in .xlsx, .parquet or one of {' '.join(TEXT)}, "
            f"and one of {' '.join(COMPRESSED)} may follow those of text."
        )


def _check_known(path: Path) -> None:
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise UsageError(f"{path} is a kind of file that np-lightning does not know. Use .xlsx, .csv or .parquet.")
    if path.suffix.lower() == ".parquet" and find_spec("pyarrow") is None:
        raise UsageError(f"{path} needs pyarrow. Install it with: pip install 'np-lightning[parquet]'")
