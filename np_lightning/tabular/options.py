"""What ``predict``, ``check``, ``suggest`` and ``complete`` share: the help for common options, and their checks."""

from collections.abc import Callable, Sequence
from inspect import cleandoc
from typing import Any, TypeVar

from np_lightning.errors import UsageError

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
