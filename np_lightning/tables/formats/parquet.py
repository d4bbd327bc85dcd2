"""A Parquet file, which is measured before it is decoded. Importing this needs pyarrow."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from np_lightning.errors import UsageError
from np_lightning.tables.formats.size_limits import SizeLimit

#: A regular grid takes almost no space in Parquet, and is decoded fast.
MIN_ROOM = 40_000_000
#: Text stored as differences has no dictionary to be measured by, so it is decoded a little at a time.
ROWS_AT_ONCE, ROWS_OF_DIFFERENCES = 1_000_000, 256


def read_parquet(path: Path) -> pd.DataFrame:
    limit = SizeLimit(path, MIN_ROOM)
    try:
        _check_size(path, limit)
        return pd.read_parquet(path)
    except UsageError:
        raise
    except (pa.ArrowException, ValueError, OSError) as error:
        raise UsageError(f"{path} is not a whole Parquet file: {error}") from error


def _check_size(path: Path, limit: SizeLimit) -> None:
    metadata = parquet.read_metadata(path)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = [(group.column(number), column) for group in groups for number, column in enumerate(metadata.schema)]
    limit.check_cells(max(metadata.num_rows, sum(chunk.num_values for chunk, _ in chunks)))
    limit.check_bytes(sum(chunk.total_uncompressed_size for chunk, _ in chunks))
    limit.check_bytes(sum(chunk.num_values * column.length for chunk, column in chunks))  # text of a fixed length

    # A long text may be stored once, and stand in every row.
    text = {column.path for _, column in chunks if column.physical_type == "BYTE_ARRAY"}
    differences = {column.path for chunk, column in chunks if any("DELTA" in each for each in chunk.encodings)}
    total = 0
    with parquet.ParquetFile(path, read_dictionary=sorted(text - differences)) as file:
        for name in sorted(text):
            for batch in file.iter_batches(
                ROWS_OF_DIFFERENCES if name in differences else ROWS_AT_ONCE, columns=[name]
            ):
                total += sum(map(_decoded_bytes, batch.columns))
                limit.check_bytes(total)


def _decoded_bytes(array: pa.Array) -> int:
    if isinstance(array, pa.ExtensionArray):
        return _decoded_bytes(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_decoded_bytes, array.flatten()))
    return _decoded_bytes(array.values) if pa.types.is_nested(array.type) else array.nbytes
