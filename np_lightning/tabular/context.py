"""A context as a model can use it: read and described with what the model knows, and refused where it does not fit."""

from dataclasses import replace

import torch

from np_lightning.distributions.supports import is_real_line, require_inside
from np_lightning.errors import UsageError
from np_lightning.models import KernelNP, NeuralProcess
from np_lightning.tables.columns import NO_FORMAT, kind_of
from np_lightning.tables.description import Description
from np_lightning.tables.encoding import Levels
from np_lightning.tables.reading import Dialect, MissingColumn, Source, column_list, plain, read_table
from np_lightning.tables.stated import NONE, Stated, all_among
from np_lightning.tables.summaries import without_summary
from np_lightning.tables.typed_table import Columns, TypedTable, read_columns
from np_lightning.tables.understanding import describe


def read_context(source: Source, model: NeuralProcess, dialect: Dialect, stated: Stated) -> Description:
    """A model that was trained on a table knows its own columns, and how to read them."""
    trained = model.trained_on["init_args"] if model.units and model.trained_on else {}
    given = {"task": stated.task, "x": stated.x, "y": stated.y}
    columns = Columns(*(column_list(trained.get(key) if names is None else names) for key, names in given.items()))
    _check_columns(model, columns, trained)
    labelled = all_among(stated.categories, [*columns.x, *columns.task], "--categories")
    if model.units:
        if all_among(stated.log, [*columns.x, *columns.y], "--log"):
            raise UsageError("This model works on the scale of the table that it was trained on. Leave out --log.")
        date_format = dialect.date_format or trained.get("date_format") or NO_FORMAT
        dialect = replace(dialect, date_format=date_format, missing=dialect.marks or trained.get("missing"))
    try:
        table = read_table(source, sum(columns, []), dialect, "context")
    except MissingColumn as error:
        if stated.task is None and error.column in columns.task:
            raise UsageError(f"{error} For a single curve, pass --task ''.") from error
        raise
    typed = read_columns(without_summary(table), columns, labelled, levels_of(model))
    _check_categories(model, typed, labelled)
    return described_for(model, typed, stated)


def described_for(model: NeuralProcess, typed: TypedTable, stated: Stated) -> Description:
    """Only a KernelNP has seasonality found for it: a model that was trained on such curves has learned theirs.

    Likewise a likelihood of counts or amounts brings its own limits, and training has fixed how degrees are read.
    """
    if not isinstance(model, KernelNP):
        if stated.periods and not stated.has_no_seasons:
            raise UsageError("--period needs the weights `kernel`.")
        stated = replace(stated, period=NONE, angles=stated.angles or [])
    if not is_real_line(model.output_likelihood.support) and stated.limits is None:
        stated = replace(stated, limits=NONE)
    description = describe(typed, stated, levels_of(model), is_trained_on=bool(model.units))
    description.encoding.check_width(model.dim_x)
    _check_support(model, description)
    return description


def levels_of(model: NeuralProcess) -> Levels:
    return model.units.x_levels if model.units else None


def _check_columns(model: NeuralProcess, columns: Columns, trained: dict) -> None:
    if not columns.x or not columns.y:
        raise UsageError("Name the input and output columns with --x and --y.")
    if both := set(columns.task) & set(columns.x):
        raise UsageError(f"The column '{min(both)}' cannot be in both --task and --x.")
    for key, names in {"x": columns.x, "y": columns.y}.items():
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"--{key} names the column '{repeated[0]}' twice.")
        order = column_list(trained.get(key))
        ours, theirs = list(map(plain, names)), list(map(plain, order))
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise UsageError(f"The model was trained with --{key} in the order {','.join(order)}.")
    takes_any_outputs = model.dim_y == 1 and not model.units
    levels = levels_of(model)
    takes_inputs = len(columns.x) == len(levels) if levels else model.takes_inputs(len(columns.x))
    if not takes_inputs or not (takes_any_outputs or len(columns.y) == model.dim_y):
        inputs = f"up to {model.dim_x}" if model.scales_from_context else len(levels or range(model.dim_x))
        raise UsageError(
            f"The model takes {inputs} inputs and predicts {model.dim_y} outputs, not {len(columns.x)} and "
            f"{len(columns.y)}. Train one on your data with `np-lightning fit --config configs/table.yaml`."
        )


def _check_categories(model: NeuralProcess, typed: TypedTable, asked_for: list[str]) -> None:
    trained = levels_of(model) or [None] * len(typed.columns.x)
    for (name, column), known in zip(typed.inputs.items(), trained, strict=True):
        if kind_of(column) != "categories" or known:
            continue
        if model.units or not model.scales_from_context:
            raise UsageError(
                f"The column '{name}' holds categories, which this model cannot read. It can go in --task."
            )
        if name not in asked_for and column.nunique() == column.count() > 2:
            raise UsageError(
                f"No text in the column '{name}' occurs twice: it starts {column.dropna().iloc[0]!r}. Leave "
                "it out if it names rows. Pass --date_format if it holds dates, or --categories to use it as it is."
            )


def _check_support(model: NeuralProcess, description: Description) -> None:
    """Of a model of counts, classes or amounts."""
    support, owner = model.output_likelihood.support, f"the likelihood {model.output_likelihood!r}"
    if is_real_line(support):
        return
    for name, column in description.outputs.iloc[description.used].items():
        if name in description.logged:
            raise UsageError(f"This model has {owner}, which reads '{name}' as it is. Leave that out of --log.")
        values = torch.tensor(column.dropna().to_numpy())
        if (outside := ~support.check(values)).any():
            place = description.place(column.dropna().index[outside.numpy()][0])
            require_inside(support, values, outside, f"{description.table.name}, {place}: the column '{name}'", owner)
