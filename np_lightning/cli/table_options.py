"""What the commands ``predict`` and ``suggest`` share: options from a Python function, and warnings as lines."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from np_lightning.cli.options import parse_options, with_types
from np_lightning.cli.streams import remarks_beside
from np_lightning.errors import FileWarning, OutsideTraining
from np_lightning.settings.imports import IMPORTED
from np_lightning.tables.destinations import file_to_write

COLUMNS = ("x", "y", "task", "log", "categories", "angles")
#: In the shell a table or a model is a path, and a list is words.
SHELL_TYPES = {
    **dict.fromkeys(["context", "model"], str),
    **dict.fromkeys(["targets", "candidates", "out", "plot", "step"], str | None),
    **dict.fromkeys([*COLUMNS, "only", "missing", "bounds", "period", "limits"], list[str] | None),
}


def table_options(command: str, function: Callable[..., Any], args: list[str]) -> dict[str, Any]:
    options = parse_options(command, with_types(function, SHELL_TYPES), args)
    for name in ("out", "plot"):
        if options.get(name):
            file_to_write(options[name], f"--{name}", options["model"], *IMPORTED)
    return options | {name: ",".join(options[name]) for name in COLUMNS if options.get(name) is not None}


def call_and_print(function: Callable[..., pd.DataFrame], options: dict[str, Any], rows: str) -> None:
    """Each warning comes once, on standard error, if the call has succeeded. ``rows`` is what the result holds."""
    with warnings.catch_warnings(record=True) as caught:
        for category in (OutsideTraining, FileWarning):
            warnings.simplefilter("always", category)
        result = function(**options)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"warning: {message}", file=sys.stderr)

    out, lines = options.get("out"), []
    if out:
        lines.append(f"Wrote {len(result):,} {rows if len(result) == 1 else f'{rows}s'} to {out}")
    if options.get("plot"):
        lines.append(f"Wrote a picture to {options['plot']}")
    print(*lines, *result.attrs["summary"].splitlines(), sep="\n", file=remarks_beside(Path(out) if out else None))
