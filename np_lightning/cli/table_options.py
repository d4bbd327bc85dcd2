"""What ``predict`` and ``suggest`` share: naming columns, reading the context, and showing warnings."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from np_lightning.errors import FileWarning, OutsideTraining, UsageError, suggestion
from np_lightning.models import NeuralProcess
from np_lightning.prediction.files import Columns, Context, Targets
from np_lightning.tables.table_file import Dialect, TableFile, column_list


def names_in(option: list[str] | None) -> list[str]:
    return column_list(",".join(option or []))


def among(given: str, names: list[str], option: str) -> str:
    """One of ``names``, in whatever case it was given."""
    if found := [name for name in names if name == given] or [n for n in names if n.casefold() == given.casefold()]:
        return found[0]
    raise UsageError(f"{option} names '{given}', which is not among {', '.join(names)}.{suggestion(given, names)}")


def check_columns(model: NeuralProcess, columns: Columns) -> None:
    if not columns.x or not columns.y:
        raise UsageError("Name the input and output columns with --x and --y.")
    if repeated := [name for names in (columns.x, columns.y) for name in names if names.count(name) > 1]:
        raise UsageError(f"--x or --y names the column '{repeated[0]}' twice.")
    if not model.takes_inputs(len(columns.x)) or (len(columns.y) != model.dim_y and (model.dim_y > 1 or model.units)):
        raise UsageError(
            f"The model takes {'up to ' * model.scales_from_context}{model.dim_x} inputs and predicts {model.dim_y} "
            f"outputs, not {len(columns.x)} and {len(columns.y)}. Train one on your data with "
            "`np-lightning fit --config configs/table.yaml`."
        )


def read_context(
    path: str, columns: Columns, dialect: Dialect, model: NeuralProcess, log: list[str] | None, labels: list[str] | None
) -> Context:
    logged = [among(name, [*columns.x, *columns.y], "--log") for name in names_in(log)]
    categories = [among(name, columns.x, "--categories") for name in names_in(labels)]
    if logged and model.units:
        raise UsageError("This model works on the scale of the table that it was trained on. Leave out --log.")
    context = Context(TableFile(path, [*columns.task, *columns.x, *columns.y], dialect), columns, logged, categories)
    for name, levels in zip(columns.x, context.encoding.levels, strict=True):
        if levels is not None and (model.units or not model.scales_from_context):
            raise UsageError(
                f"The column '{name}' holds categories, which this model cannot read. It can go in --task."
            )
        if levels is not None and name not in categories and len(levels) == len(context.used) > 2:
            raise UsageError(
                f"No text in the column '{name}' occurs twice: it starts {context.inputs[name].iloc[0]!r}. Leave it "
                "out if it names rows. Pass --date_format if it holds dates, or --categories to use it as it is."
            )
    context.encoding.check_width(model.dim_x)
    return context


def read_targets(path: str, context: Context) -> tuple[Targets, TableFile]:
    """Also the file whose separator and decimal mark the output should have."""
    dialect = replace(context.file.dialect, separator=context.file.separator)
    file = TableFile(path, [*context.columns.task, *context.columns.x], dialect)
    return Targets.from_file(file, context), file if len(file.header) > 1 else context.file


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Each one once, on standard error, when the block has succeeded."""
    with warnings.catch_warnings(record=True) as caught:
        for category in (OutsideTraining, FileWarning):
            warnings.simplefilter("always", category)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"warning: {message}", file=sys.stderr)


def check_interval(interval: float) -> None:
    if not 0 < interval < 1:
        raise UsageError(f"interval must lie between 0 and 1, such as 0.9, got {interval}.")
