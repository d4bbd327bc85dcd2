"""Standard output and error that cannot end a command."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from np_lightning.storage.files import is_standard_output


class Forgiving:
    """Falls silent when its pipe or terminal has closed, and escapes what its encoding lacks."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        self._attempt(self.stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self.stream.flush)

    def _attempt(self, operation: Callable[..., Any], *args: Any) -> None:
        try:
            operation(*args)
        except OSError:
            # This also covers whoever holds the stream itself, such as Python's own last flush.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self.stream.fileno())


@contextmanager
def forgiving_streams() -> Iterator[None]:
    out, err = (stream and Forgiving(stream) for stream in (sys.stdout, sys.stderr))  # None if closed from the start
    with redirect_stdout(out), redirect_stderr(err):  # type: ignore[type-var]
        try:
            yield
        finally:
            print(end="", flush=True)


def remarks_beside(output: Path | None) -> Any:
    """The stream for a command's messages, which must not mix with an ``--out /dev/stdout``."""
    return sys.stderr if output and is_standard_output(output) else sys.stdout
