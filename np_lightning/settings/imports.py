"""Importing a user's files, which makes their classes known."""

import sys
from importlib import import_module
from pathlib import Path

from np_lightning.errors import UsageError

#: The files imported so far, which worker processes must import too.
IMPORTED: dict[Path, None] = {}


def import_file(file: Path) -> None:
    if not file.is_file() or file.suffix != ".py":
        raise UsageError(f"--import needs a Python file, and {file} is not one.")
    sys.path.append(str(file.resolve().parent))
    found = getattr(import_module(file.stem), "__file__", None)
    if found is None or not file.samefile(found):
        raise UsageError(f"Another module is already called '{file.stem}'. Rename {file}.")
    IMPORTED[file.resolve()] = None
