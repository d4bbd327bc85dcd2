"""A text file of separated cells, plain or compressed."""

import codecs
import csv
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.tables.formats.apostrophes import unprotected
from np_lightning.tables.formats.kinds import COMPRESSED
from np_lightning.tables.formats.size_limits import MAX_BYTES, SizeLimit


class DelimitedFile:
    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding, self.limit = path, encoding, SizeLimit(path)
        self.content = self._unpacked()
        self.limit.check_cells(max(self.content.count(end) for end in (b"\n", b"\r")))
        csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))

    def _unpacked(self) -> bytes:
        if (compression := COMPRESSED.get(self.path.suffix.lower())) is None:
            return self.path.read_bytes()
        try:
            with compression.open(self.path) as file:
                content = file.read(self.limit.room + 1)
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise UsageError(f"{self.path} is not a whole {self.path.suffix} file: {error}") from error
        self.limit.check_bytes(len(content))
        return content

    def is_binary(self) -> bool:
        """Only text in UTF-16 or UTF-32 has the bytes of control characters, and that starts with a mark."""
        has_mark = self.content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
        return not has_mark and re.search(rb"[\x01-\x08]", self.content[:1000]) is not None

    def first_rows(self, separator: str, count: int) -> list[list[str]]:
        rows = [row for _, row in itertools.islice(self._rows(separator), count)]
        self.limit.check_columns(max(map(len, rows), default=0))
        return [unprotected(pd.Series(row)).tolist() if "'" in "".join(row) else row for row in rows]

    def cells(self, separator: str, skipped: int) -> tuple[pd.DataFrame, pd.Series]:
        """The rows that are not blank, by their first lines, and how many cells each has. The first is the header."""
        # pandas tells neither lines nor widths.
        shapes = ((line, len(row) if "".join(row).strip() else 0) for line, row in self._rows(separator))
        last_lines, widths = np.fromiter(shapes, np.dtype((np.int32, 2))).T
        self.limit.check_columns(widths.max())
        self.limit.check_cells(int(widths.max()) * (len(widths) - skipped))
        cells = pd.read_csv(
            io.BytesIO(self.content),
            sep=separator,
            header=None,  # with a header, pandas would silently shift the columns of longer rows
            skiprows=skipped,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            encoding=self.encoding,
        )
        read = slice(skipped, skipped + len(cells))
        cells.index = pd.Index(np.r_[0, last_lines][read] + 1, int)
        is_filled = widths[read] > 0
        if b"'" in self.content:
            for position, column in cells.items():
                if column.str.startswith("'").any():
                    cells[position] = unprotected(column)
        return cells[is_filled], pd.Series(widths[read], cells.index)[is_filled]

    def _rows(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        """Each with its last line."""
        reader = csv.reader(io.TextIOWrapper(io.BytesIO(self.content), self.encoding, newline=""), delimiter=separator)
        return ((reader.line_num, row) for row in reader)
