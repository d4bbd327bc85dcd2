"""The options that ``predict``, ``check`` and ``suggest`` share: their help, and the predictor that they make."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from inspect import cleandoc
from typing import Any, TypeVar

from np_lightning.models.weights import shared_model
from np_lightning.runtime.devices import using_device
from np_lightning.runtime.seeding import seeded
from np_lightning.tables.reading import Dialect
from np_lightning.tables.stated import Stated
from np_lightning.tabular.context import read_context
from np_lightning.tabular.predictor import Predictor

SHARED_HELP = """
    model: Shipped weights, a checkpoint or a run folder. The default needs no training.
    interval: The probability inside the interval.
    period: The lengths of seasons that you know of, in the units of the first input, such as 24,168. With dates,
        whose calendar is tried anyway, give the unit, as in 14D or 6mo. By default they are searched for, and with none
        a series has no seasons, special days or level shifts.
    holidays: A country whose public holidays may differ from other days, such as US, or a region, such as DE-BY.
    limits: The values that outputs can take, as COLUMN=LOW:HIGH, such as share=0:1 or sold=0:. In Python a dict
        of pairs also works. By default values that pile up at 0, 1 or 100 end there, and with none they do not.
    angles: Outputs that are directions in degrees. By default they are known by their names and values, and
        longitudes may cross the 180th meridian. With none, all are plain numbers.
    step: The distance between the rows of a series, such as 0.5, 1D or 3mo. By default it is found, with any opening
        hours or months. With none, no step counts as absent.
    absent: What a step of a series means that has no row: zero, as in an export of sales, or unknown.
    station: The column that names a network's stations. By default it is found, and with none tasks share no places.
    log: Columns to work with on a log scale. An output's interval then stays positive.
    categories: Columns of labels to take as written: though they look like numbers or NA, or differ only in case.
    decimal: The decimal mark. The other mark may then group thousands. By default a point, or a comma where
        semicolons separate numbers that have one.
    date_format: For dates that are not ISO 8601, such as %d/%m/%Y. With none, digits such as 202307 are numbers.
    missing: More marks of a missing value, such as -99.99. By default a negative code of nines is one, if it lies far
        from the other values.
    encoding: The files' text encoding.
    sheet: The workbook's sheet that has the observed rows. By default the first visible one that has the columns.
    device: Such as cpu or cuda:1. auto takes a GPU if there is one.
    threads: CPU threads. By default torch chooses.
"""

Function = TypeVar("Function", bound=Callable[..., Any])


def with_shared_help(function: Function) -> Function:
    """For a function whose docstring ends in its own arguments."""
    function.__doc__ = cleandoc(function.__doc__ or "") + SHARED_HELP
    return function


@contextmanager
def predicting(options: Mapping[str, Any], stream: str = "predict") -> Iterator[Predictor]:
    """From a function's arguments by name. Inside, draws are repeatable, and at the end the model's warnings come."""
    with using_device(options["device"], options["threads"]) as device:
        model = shared_model(options["model"], device)
        dialect = Dialect(**{each.name: options[each.name] for each in fields(Dialect) if each.name in options})
        predictor = Predictor(model, read_context(options["context"], model, dialect, Stated.among(options)))
        with seeded(options.get("seed", 0), stream, model.device):
            yield predictor
        predictor.warn()
