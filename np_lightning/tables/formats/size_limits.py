"""How large a file may be once it is opened. A few kilobytes can describe more cells than any memory holds."""

from pathlib import Path

from np_lightning.errors import UsageError

MAX_BYTES = 200_000_000
#: A file may unpack to so many times its own size, or to ``MIN_ROOM`` bytes. Real tables grow by less than 30 times.
MAX_GROWTH, MIN_ROOM = 100, 4_000_000
#: What a cell takes of that room, even an empty one, and what a column of a text file does.
CELL_BYTES, COLUMN_BYTES = 4, 250


class SizeLimit:
    def __init__(self, path: Path, min_room: int = MIN_ROOM) -> None:
        self.path, self.size = path, path.stat().st_size
        if self.size > MAX_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB. Split it.")
        self.room = min(max(MAX_GROWTH * self.size, min_room), MAX_BYTES)

    def check_bytes(self, count: int) -> None:
        if count > self.room:
            raise UsageError(f"{self.path}, unpacked, is larger than the limit of {self.room:,} bytes{self._remedy()}")

    def check_cells(self, count: int) -> None:
        if count * CELL_BYTES > self.room:
            raise UsageError(
                f"{self.path} has {count:,} cells or more, counting the empty ones. "
                f"The limit is {self.room // CELL_BYTES:,}{self._remedy()}"
            )

    def check_columns(self, count: int) -> None:
        if count * COLUMN_BYTES > self.room:
            most = self.room // COLUMN_BYTES
            raise UsageError(f"{self.path} has a row of {count:,} cells, and the limit is {most:,}{self._remedy()}")

    def _remedy(self) -> str:
        if self.room == MAX_BYTES:
            return ". Split it."
        return f" for a file of {self.size:,} bytes. Delete what is no part of the table, or save it as plain CSV."
