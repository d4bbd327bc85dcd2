"""``predict`` and ``check``, for Python and for the command."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.models.weights import DEFAULT_WEIGHTS, Weights, shared_model
from np_lightning.runtime.devices import choose_device
from np_lightning.runtime.seeding import seeded
from np_lightning.storage.figures import save_figure
from np_lightning.tables.destinations import file_to_write, picture_file
from np_lightning.tables.reading import Dialect, Marks, Names, Source
from np_lightning.tabular.check import Check, cross_validate
from np_lightning.tabular.classes import class_parts, count_classes
from np_lightning.tabular.conditioning import NOT_FOR_CLASSES
from np_lightning.tabular.context import Context, read_context
from np_lightning.tabular.options import Labels, check_interval, with_shared_help
from np_lightning.tabular.plot import draw_predictions
from np_lightning.tabular.targets import PARTS, Targets
from np_lightning.tabular.traits import Periods, StatedLimits


@with_shared_help
def predict(
    context: Source,
    *,
    x: Names | None = None,
    y: Names | None = None,
    task: Names | None = None,
    only: Labels | None = None,
    targets: Source | None = None,
    grid: int | None = None,
    horizon: int | None = None,
    fill: bool = False,
    check: bool = False,
    out: str | Path | None = None,
    plot: str | Path | None = None,
    model: Weights = DEFAULT_WEIGHTS,
    interval: float = 0.9,
    period: Periods = None,
    limits: StatedLimits = None,
    log: Names | None = None,
    categories: Names | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: Marks | None = None,
    encoding: str = "utf-8-sig",
    device: str = "auto",
    threads: int | None = None,
) -> pd.DataFrame:
    """Predict a mean, std and interval for each target, from the observed rows of a table.

    The result has the targets' rows and columns, then Y_mean, Y_std, Y_lower and Y_upper for each output Y.
    A model of classes gives Y_class, the likeliest, and Y_probability_K for each class K.

    Args:
        context: The observed rows: a CSV, TSV, .xlsx or .parquet file of up to 200 MB, or in Python a DataFrame.
        x: The input columns: numbers, dates, categories, or yes and no. A model trained on a table knows its own.
        y: The output columns.
        task: The columns that tell curves apart.
        only: The tasks to work on, such as one date. The labels of several task columns have commas between them.
        targets: The rows to predict at. If they have no column of the task, they are predicted in every task.
        grid: In place of targets: this many values along each input, across the context's range.
        horizon: In place of targets: the next so many steps of a series.
        fill: In place of targets: the context's own rows, with a row added wherever a task lacks a station that
            others have. A value that was observed is its own mean, with a std of 0.
        check: Also cross-validate on the context, forward in time with a horizon.
        out: The file to write the result to, of the kind that its name ends in.
        plot: Also draw the predictions to this picture file. Two inputs, or coordinates, make maps.
        period: The lengths of cycles that you know of, in the units of the first input, such as 24,168. With dates,
            whose calendar is tried anyway, give the unit, as in 14D. By default they are searched for, and with none
            they are left to the model.
        limits: The values that outputs can take, as COLUMN=LOW:HIGH, such as share=0:1 or sold=0:. In Python a dict
            of pairs also works. By default values that pile up at 0, 1 or 100 end there, and with none they do not.
    """
    if sum(each is not None for each in (targets, grid, horizon)) + fill != 1:
        raise UsageError(
            "Pass one of --targets FILE or --grid N or --horizon N or --fill. --check alone needs no --out."
        )
    check_interval(interval)
    out = file_to_write(out, "--out", model, context, targets, plot)
    plot = picture_file(plot, model, context, targets)
    network = shared_model(model, choose_device(device, threads))
    if count_classes(network) and (check or plot or limits):
        raise UsageError(NOT_FOR_CLASSES)
    dialect = Dialect(decimal, date_format, missing, encoding)
    observed = read_context(context, network, dialect, task, x, y, log, categories)
    observed.read_traits(network, period, limits)
    if only is not None:
        observed.keep_only(only)
    if fill:
        wanted = Targets.in_gaps(observed)
    elif targets is not None:
        wanted = Targets.read(targets, observed)
    elif grid is not None:
        wanted = Targets.on_grid(grid, observed)
    else:
        wanted = Targets.ahead(horizon or 0, observed)

    with seeded(0, "predict", network.device):
        if count_classes(network):
            parts, names = class_parts(network, wanted)
        else:
            parts, names = wanted.predicted_by(network, interval), list(PARTS)
        checked = cross_validate(network, observed, interval, horizon) if check else None
        result = wanted.result(parts, out, names)
        if plot:
            save_figure(draw_predictions(network, observed, interval, wanted, parts, checked), plot)
    if isinstance(targets, pd.DataFrame) and len(targets) == len(result):
        result.index = targets.index
    empty = len(result) - sum(map(len, wanted.rows.values()))
    missing = _left_out(observed, empty) if wanted.known is None else _filled(wanted.known, parts[0])
    result.attrs["summary"] = _summary(missing, checked)
    return result


@with_shared_help
def check(
    context: Source,
    *,
    x: Names | None = None,
    y: Names | None = None,
    task: Names | None = None,
    only: Labels | None = None,
    horizon: int | None = None,
    plot: str | Path | None = None,
    model: Weights = DEFAULT_WEIGHTS,
    interval: float = 0.9,
    period: Periods = None,
    limits: StatedLimits = None,
    log: Names | None = None,
    categories: Names | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: Marks | None = None,
    encoding: str = "utf-8-sig",
    device: str = "auto",
    threads: int | None = None,
) -> pd.DataFrame:
    """Cross-validate on a table, beside simple baselines, as ``np-lightning predict --check`` does.

    The result has a row for each ``output`` and ``method``, with the number of values ``held_out``, the ``rmse`` and
    the interval's ``coverage``. Its ``attrs["summary"]`` has the verdict in words.

    Args:
        context: The observed rows, with ``x``, ``y``, ``task``, ``only``, ``period`` and ``limits`` as for ``predict``.
        horizon: Forecast this many steps from earlier ends of each series, in place of random folds.
        plot: Also draw the held-out predictions to this picture file.
    """
    check_interval(interval)
    plot = picture_file(plot, model, context)
    network = shared_model(model, choose_device(device, threads))
    dialect = Dialect(decimal, date_format, missing, encoding)
    observed = read_context(context, network, dialect, task, x, y, log, categories)
    observed.read_traits(network, period, limits)
    if only is not None:
        observed.keep_only(only)

    with seeded(0, "predict", network.device):
        if horizon is not None:  # for the warnings of the latest rows, which no earlier end has seen
            Targets.ahead(horizon, observed).predicted_by(network, interval)
        checked = cross_validate(network, observed, interval, horizon)
        if horizon is None:
            observed.warn_of(checked.doubts, list(observed.rows))
        if plot:
            save_figure(draw_predictions(network, observed, interval, check=checked), plot)
    result = checked.scores()
    result.attrs["summary"] = _summary(_left_out(observed, 0), checked)
    return result


def _left_out(context: Context, empty: int) -> str:
    if not context.left_out and not empty:
        return ""
    return f"Missing values: {context.left_out:,} context rows left out, {empty:,} target rows left empty."


def _filled(known: pd.DataFrame, mean: np.ndarray) -> str:
    empty = int(np.isnan(mean).sum())
    text = f"Filled {int(known.isna().sum().sum()) - empty:,} of {known.size:,} values."
    return f"{text} {empty:,} stay empty: they lack an input, or their task has no value." if empty else text


def _summary(missing: str, checked: Check | None) -> str:
    return "\n".join([missing, checked.as_text()]).strip() if checked else missing
