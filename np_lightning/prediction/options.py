"""What ``predict``, ``check``, ``suggest`` and ``complete`` share: the help for common options, and their checks."""

from collections.abc import Callable, Sequence
from inspect import cleandoc
from pathlib import Path
from typing import Any, TypeVar

from np_lightning.errors import UsageError
from np_lightning.storage import checkpoint_format
from np_lightning.storage.ownership import output_file
from np_lightning.tables.reading import check_kind

PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
SHARED_HELP = """
    model: Shipped weights, a checkpoint or a run folder. The default needs no training.
    interval: The probability inside the interval.
    log: Columns to work with on a log scale. An output's interval then stays positive.
    categories: Columns of labels to take as they are written: though they look like numbers, or differ only in case.
    decimal: The decimal mark. The other mark may then group thousands. By default a point, or a comma where
        semicolons separate numbers that have one.
    date_format: For dates that are not ISO 8601, such as %d/%m/%Y. With none, digits such as 202307 are numbers.
    missing: More marks of a missing value, such as -99.99.
    encoding: The files' text encoding.
    device: Such as cpu or cuda:1. auto takes a GPU if there is one.
    threads: CPU threads. By default torch chooses.
"""

#: Of tasks. In Python a label may also be a date.
Labels = str | int | Sequence[str | int]
Function = TypeVar("Function", bound=Callable[..., Any])


def with_shared_help(function: Function) -> Function:
    """For a function whose docstring ends in its own arguments."""
    function.__doc__ = cleandoc(function.__doc__ or "") + SHARED_HELP
    return function


def check_interval(interval: float) -> None:
    if not 0 < interval < 1:
        raise UsageError(f"interval must lie between 0 and 1, such as 0.9, got {interval}.")


def file_to_write(name: str | Path | None, option: str, model: Any, *also_used: Any) -> Path | None:
    """Refuses to replace the model's checkpoint, or any of ``also_used`` that is a file."""
    if name is None:
        return None
    check_kind(Path(name))
    weights = checkpoint_format.locate(model) if isinstance(model, str | Path) else None
    return output_file(name, option, [each for each in (weights, *also_used) if isinstance(each, str | Path)])


def picture_file(plot: str | Path | None, model: Any, *also_used: Any) -> Path | None:
    if plot is not None and Path(plot).suffix.lower() not in PICTURE_SUFFIXES:
        raise UsageError(f"--plot must end in one of {' '.join(PICTURE_SUFFIXES)}, got {plot}.")
    return file_to_write(plot, "--plot", model, *also_used)
