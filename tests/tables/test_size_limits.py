"""Small files that are huge once opened. ``benchmarks/huge_files.py`` times them, with larger ones."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("pyarrow")
pytest.importorskip("resource")

from benchmarks import huge_files  # noqa: E402
from np_lightning.tables.formats import size_limits  # noqa: E402

SMALLER = {
    "blank lines.csv.gz": lambda path: path.write_bytes(gzip.compress(huge_files.HEAD + b"\n" * 2_000_000)),
    "empty rows.xlsx": lambda path: huge_files.workbook(path, rows="<row/>" * 1_000_000),
    "diagonal.xlsx": lambda path: huge_files.workbook(
        path, rows="".join(f"<row>{'<c/>' * count}<c><v>1</v></c></row>" for count in range(1100))
    ),
    "many rows.parquet": lambda path: huge_files.constant_rows(path, 6),
    "differences.parquet": lambda path: pd.DataFrame({"x": 1, "y": ["a" * 50_000] * 1000}).to_parquet(
        path, use_dictionary=False, column_encoding={"y": "DELTA_BYTE_ARRAY"}
    ),
    "metadata.png": lambda path: huge_files.png_with_metadata(path, 33),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a space in the last cell.xlsx", "read 1 rows"),
        ("a word in the last cell.xlsx", "read 2 rows"),
        ("a merged cell over the whole sheet.xlsx", "read 1 rows"),
        ("one long text in 10,000 rows.xlsx", "larger than the limit of 4,000,000 bytes"),
        ("nested XML entities.xlsx", "is damaged"),
        ("empty rows.xlsx", "larger than the limit of 4,000,000 bytes"),
        ("diagonal.xlsx", "The limit is 1,000,000"),
        ("many rows.parquet", "12,000,000 cells or more, counting the empty ones. The limit is 10,000,000"),
        ("one long text in 10,000 rows.parquet", "larger than the limit of 40,000,000 bytes"),
        ("one long text in 10,000 lists.parquet", "larger than the limit of 40,000,000 bytes"),
        ("differences.parquet", "larger than the limit of 40,000,000 bytes"),
        ("blank lines.csv.gz", "The limit is 1,000,000"),
        ("190 MB of blank lines.csv.bz2", "larger than the limit of 4,000,000 bytes"),
        ("a header of 3 million commas.csv.gz", "3,000,002 cells, and the limit is 16,000"),
        ("a wide header over blank lines.csv", "cells or more"),
        ("metadata.png", "more than 32 MB of metadata"),
        ("a width of 8,192.ckpt", "far larger than the weights"),
        ("10,000 frames.gif", "several frames"),
    ],
)
def test_a_small_file_is_read_or_refused_by_a_limit(name, expected):
    (huge_files.FILES | SMALLER)[name](Path(name))
    assert expected in huge_files.opened(Path(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["in.csv", "in.csv.xz", "in.xlsx"])
def test_a_real_table_has_room_in_proportion_to_its_size(name):
    table = pd.DataFrame({"x": np.arange(2000), "y": np.random.default_rng(0).integers(2, size=2000), "site": "north"})
    (table.to_excel if name.endswith("xlsx") else table.to_csv)(name, index=False)
    assert huge_files.opened(Path(name)) == "read 2,000 rows"
    limit = size_limits.SizeLimit(Path(name), min_room=0)
    assert limit.room > max(len(table.to_csv(index=False)), size_limits.CELL_BYTES * table.size)
