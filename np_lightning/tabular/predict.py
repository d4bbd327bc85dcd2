"""``predict`` and ``check``, for Python and for the command."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.models.weights import DEFAULT_WEIGHTS, Weights
from np_lightning.storage.figures import save_figure
from np_lightning.tables.destinations import file_to_write, picture_file
from np_lightning.tables.reading import Marks, Names, Source
from np_lightning.tables.stated import Periods, Ranges, TaskLabels
from np_lightning.tables.understanding import NO_OUTPUT
from np_lightning.tabular.check import cross_validate
from np_lightning.tabular.conditioning import NOT_FOR_CLASSES, count_classes
from np_lightning.tabular.filling import with_gaps_filled
from np_lightning.tabular.options import predicting, with_shared_help
from np_lightning.tabular.plot import draw_predictions
from np_lightning.tabular.predictive import ends_of
from np_lightning.tabular.results import OF_NUMBERS, Parts, new_columns, parts_of, summarised, write_result
from np_lightning.tabular.targets import Targets, ahead, in_gaps, on_grid, read_targets


@with_shared_help
def predict(
    context: Source,
    *,
    x: Names | None = None,
    y: Names | None = None,
    task: Names | None = None,
    only: TaskLabels | None = None,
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
    holidays: str | None = None,
    limits: Ranges = None,
    angles: Names | None = None,
    step: float | str | None = None,
    absent: Literal["zero", "unknown"] | None = None,
    station: str | None = None,
    log: Names | None = None,
    categories: Names | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: Marks | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> pd.DataFrame:
    """Predict a mean, std and interval for each target, from the observed rows of a table.

    The result has the targets' rows and columns, then Y_mean, Y_std, Y_lower and Y_upper for each output Y.
    A model of classes gives Y_class, the likeliest, and Y_probability_K for each class K.
    Its ``attrs`` have the ``assumptions`` that were made of the table, and the ``summary`` that the command prints.

    Args:
        context: The observed rows: a CSV, TSV, .xlsx or .parquet file of up to 200 MB, or in Python a DataFrame.
        x: The input columns: numbers, dates, categories, or yes and no. A model trained on a table knows its own.
        y: The output columns.
        task: The columns that tell curves apart.
        only: The tasks to work on, such as one date. The labels of several task columns have commas between them.
        targets: The rows to predict at. If they have no column of the task, they are predicted in every task.
        grid: In place of targets: this many values along each input, across the context's range.
        horizon: In place of targets: the next so many steps of a series. The future values of further inputs are
            the context's last rows, which have no output.
        fill: In place of targets: the context's own rows, with a row added wherever a series lacks a step, or a
            task lacks a station that others have. A value that was observed is its own mean, with a std of 0.
        check: Also cross-validate on the context, holding out what is most like the targets: the future, long
            gaps, whole sites, or rows at random.
        out: The file to write the result to, of the kind that its name ends in.
        plot: Also draw the predictions to this picture file. Two inputs, or coordinates, make maps.
    """
    options = dict(locals())
    if sum(each is not None for each in (targets, grid, horizon)) + fill != 1:
        raise UsageError(
            "Pass one of --targets FILE or --grid N or --horizon N or --fill. --check alone needs no --out."
        )
    ends = ends_of(interval)
    out = file_to_write(out, "--out", model, context, targets, plot)
    plot = picture_file(plot, model, context, targets)
    with predicting(options) as predictor:
        description, has_classes = predictor.description, count_classes(predictor.model) > 0
        if has_classes and (check or plot or limits):
            raise UsageError(NOT_FOR_CLASSES)
        if fill:
            wanted = in_gaps(description)
        elif targets is not None:
            wanted = read_targets(targets, description, predictor.predicts_new_tasks)
        elif grid is not None:
            wanted = on_grid(grid, description, predictor.model.units)
        else:
            wanted = ahead(horizon or 0, description)
        new_columns(description, wanted, OF_NUMBERS, out)

        predictive, of_gaps = with_gaps_filled(predictor, wanted, () if has_classes else ends)
        parts = parts_of(predictive, ends, wanted)
        checked = cross_validate(predictor, interval, horizon, wanted) if check else None
        result = write_result(description, wanted, parts, out)
        if plot:
            save_figure(draw_predictions(predictor, interval, wanted, parts, checked), plot)
    if isinstance(targets, pd.DataFrame) and len(targets) == len(result):
        result.index = targets.index
    assumptions = [
        each for each in (*wanted.assumptions, *predictor.assumptions, *of_gaps) if not fill or each.topic != NO_OUTPUT
    ]
    return summarised(result, assumptions, _left_empty(wanted, parts), checked.as_text() if checked else "")


@with_shared_help
def check(
    context: Source,
    *,
    x: Names | None = None,
    y: Names | None = None,
    task: Names | None = None,
    only: TaskLabels | None = None,
    horizon: int | None = None,
    plot: str | Path | None = None,
    model: Weights = DEFAULT_WEIGHTS,
    interval: float = 0.9,
    period: Periods = None,
    holidays: str | None = None,
    limits: Ranges = None,
    angles: Names | None = None,
    step: float | str | None = None,
    absent: Literal["zero", "unknown"] | None = None,
    station: str | None = None,
    log: Names | None = None,
    categories: Names | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: Marks | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> pd.DataFrame:
    """Cross-validate on a table, beside simple baselines, as ``np-lightning predict --check`` does.

    The result has a row for each ``output`` and ``method``, with the number of values ``held_out``, the ``rmse`` and
    the interval's ``coverage``, and for yes or no the ``log_loss``. Its ``attrs["summary"]`` has the verdict in
    words. With coordinates it holds out whole sites where a map of their area would call for that.

    Args:
        context: The observed rows, with ``x``, ``y``, ``task`` and ``only`` as for ``predict``.
        horizon: Forecast this many steps from earlier ends of each series, in place of random folds. Further
            inputs are taken from the held-out rows.
        plot: Also draw the held-out predictions to this picture file.
    """
    options, ends = dict(locals()), ends_of(interval)
    plot = picture_file(plot, model, context)
    with predicting(options) as predictor:
        description, wanted, parts = predictor.description, None, None
        checked = cross_validate(predictor, interval, horizon)
        if horizon is not None and description.is_one_series:  # for the latest rows, which no earlier end has seen
            wanted = ahead(horizon, description)
            parts = parts_of(predictor.predict(wanted.inputs, wanted.rows, ends), ends)
        else:
            predictor.warned |= checked.warned
        if plot:
            save_figure(draw_predictions(predictor, interval, wanted, parts, checked), plot)
    assumptions = [*(wanted.assumptions if wanted else ()), *predictor.assumptions]
    return summarised(checked.scores(), assumptions, checked.as_text())


def _left_empty(targets: Targets, parts: Parts) -> str:
    if targets.known is None:
        empty = len(targets.inputs) - sum(map(len, targets.rows.values()))
        return f"Target rows that lack an input, and are left empty: {empty:,}." if empty else ""
    known, empty = targets.known.outputs, int(np.isnan(next(iter(parts.values()))).sum())
    text = f"Filled {int(known.isna().sum().sum()) - empty:,} of {known.size:,} values."
    return f"{text} {empty:,} stay empty: they lack an input, or their task has no value." if empty else text
