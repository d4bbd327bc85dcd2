"""``np-lightning predict``"""

from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from np_lightning.cli import table_options
from np_lightning.cli.hardware import choose_device
from np_lightning.cli.options import parse_options
from np_lightning.cli.streams import remarks_beside
from np_lightning.cli.user_code import IMPORTED
from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError, require_positive
from np_lightning.models import NeuralProcess
from np_lightning.models.loading import model_from
from np_lightning.plots import save_figure
from np_lightning.prediction import files
from np_lightning.prediction.arrays import DEFAULT_WEIGHTS
from np_lightning.prediction.check import check as cross_validate
from np_lightning.prediction.file_plot import draw_predictions
from np_lightning.runtime.seeding import seed_torch
from np_lightning.storage import checkpoint_format
from np_lightning.storage.ownership import output_file
from np_lightning.tables.table_cells import NO_FORMAT
from np_lightning.tables.table_file import Dialect, column_list

PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


def predict(
    context: str,
    out: str | None = None,
    model: str = DEFAULT_WEIGHTS,
    targets: str | None = None,
    grid: int | None = None,
    x: list[str] | None = None,
    y: list[str] | None = None,
    task: list[str] | None = None,
    interval: float = 0.9,
    plot: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: list[str] | None = None,
    encoding: str = "utf-8-sig",
    device: str = "auto",
    threads: int | None = None,
    horizon: int | None = None,
    check: bool = False,
    log: list[str] | None = None,
    categories: list[str] | None = None,
) -> None:
    """Predict a mean, std and interval for each target, from the observed points in a CSV or TSV file.

    Args:
        context: The observed points. Files can be up to 200 MB.
        out: The file to write: the targets' rows and columns, then the predictions.
        model: Shipped weights, a checkpoint or a run folder. The default needs no training.
        targets: The points to predict at.
        grid: In place of targets: this many values along each input, across the context's range.
        horizon: In place of targets: the next so many steps of a series.
        check: Cross-validate on the context, forward in time with --horizon. It needs no targets and no --out.
        x: The input columns: numbers, dates, categories, or yes and no. A model trained on a table knows its own.
        y: The output columns.
        task: The columns that tell curves apart.
        interval: The probability inside the interval.
        plot: Also draw the predictions to this picture file.
        log: Columns to work with on a log scale. An output's interval then stays positive.
        categories: Inputs that are labels, though they look like numbers.
        decimal: The decimal mark. The other mark may then group thousands. By default a point, or a comma where
            semicolons separate numbers that have one.
        date_format: For dates that are not ISO 8601, such as %d/%m/%Y. With none, digits such as 202307 are numbers.
        missing: More marks of a missing value, such as -99.99.
        encoding: The files' text encoding.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
    """
    _check_options(out, targets, grid, horizon, check, plot)
    table_options.check_interval(interval)
    inputs = [context, targets, checkpoint_format.locate(model), *IMPORTED]
    out_file = output_file(out, "--out", [*inputs, plot]) if out else None
    plot_file = plot and output_file(plot, "--plot", inputs)
    checkpoint = checkpoint_format.read(model)
    network = model_from(checkpoint).to(choose_device(device, threads))
    data = checkpoint[checkpoint_format.KEY].get("data") or {}
    trained_on = data.get("init_args", {}) if network.units else {}
    given = {"task": task, "x": x, "y": y}
    columns = files.Columns(
        *(column_list(trained_on.get(key) if names is None else ",".join(names)) for key, names in given.items())
    )
    table_options.check_columns(network, columns)
    _check_order(columns, trained_on)
    if network.units:  # digits mean what they meant in training
        date_format = date_format or trained_on.get("date_format") or NO_FORMAT
    dialect = Dialect(decimal, date_format, list(missing or []) or trained_on.get("missing"), encoding)

    with table_options.warnings_as_lines():
        try:
            observed = table_options.read_context(context, columns, dialect, network, log, categories)
        except UsageError as error:
            if task is None and any(f"no column '{name}'" in str(error) for name in columns.task):
                raise UsageError(f"{error} For a single curve, pass --task ''.") from error
            raise
        wanted, like = table_options.read_targets(targets, observed) if targets else (None, observed.file)
        if grid or horizon:
            wanted = files.Targets.on_grid(grid, observed) if grid else files.Targets.ahead(horizon or 0, observed)
        names = files.output_names(wanted, columns.y) if wanted else []
        _warn_of_training(network, data, observed, wanted)
        seed_torch(0, "predict", 0, network.device)
        predicted = files.predict_rows(network, observed, wanted, interval) if wanted else {}
        checked = cross_validate(network, observed, interval, horizon) if check else None

    say = partial(print, file=remarks_beside(out_file))
    if out_file and wanted:
        files.write_predictions(out_file, wanted, names, predicted, like)
        say(f"Wrote {sum(map(len, wanted.rows.values())):,} predictions to {out}")
    if plot_file:
        save_figure(draw_predictions(observed, wanted, predicted, interval, network, checked), plot_file)
        say(f"Wrote a picture to {plot}")
    if (empty := len(wanted.x) - sum(map(len, wanted.rows.values())) if wanted else 0) or observed.left_out:
        say(f"Missing values: {observed.left_out:,} context rows left out, {empty:,} target rows left empty.")
    if checked:
        say(checked.as_text(columns.y))


def _check_options(
    out: str | None, targets: str | None, grid: int | None, horizon: int | None, check: bool, plot: str | None
) -> None:
    chosen = sum(each is not None for each in (targets, grid, horizon))
    if chosen > 1 or (not chosen and (out or not check)):
        raise UsageError("Pass one of --targets FILE or --grid N or --horizon N. --check alone needs no --out.")
    if not out and not check:
        raise UsageError("Name the file for the predictions with --out.")
    require_positive(grid=1 if grid is None else grid, horizon=1 if horizon is None else horizon)
    if plot and Path(plot).suffix.lower() not in PICTURE_SUFFIXES:
        raise UsageError(f"--plot must end in one of {' '.join(PICTURE_SUFFIXES)}, got {plot}.")


def _check_order(columns: files.Columns, trained_on: dict) -> None:
    for key in ("x", "y") if trained_on else ():
        theirs, ours = (
            [name.casefold() for name in names] for names in (column_list(trained_on[key]), getattr(columns, key))
        )
        if theirs != ours and sorted(theirs) == sorted(ours):
            raise UsageError(
                f"The model was trained with --{key} in the order {','.join(column_list(trained_on[key]))}."
            )


def _warn_of_training(
    model: NeuralProcess, data: dict[str, Any], context: files.Context, targets: files.Targets | None
) -> None:
    """What only the data that a model was trained on can tell."""
    classes = {checkpoint_format.class_path_of(cls): cls for cls in checkpoint_format.subclasses(TaskDataModule)}
    if (cls := classes.get(data.get("class_path", ""))) is None:
        return
    limits, too_large, inside = cls.training_limits(data["init_args"]), [], []
    for task, (x, y) in context.points.items():
        xt = targets.x[targets.rows[task]] if targets and task in targets.rows else x[:0]
        if limits.forecasts_only and (not targets or (xt[:, 0] <= x[:, 0].max()).any()):
            inside.append(context.name_of(task, {}))
        if not (model.scales_from_context or model.units):
            far = {"input": (np.abs(np.r_[x, xt]) > 1.25 * limits.x) & (not model.follows_context)}
            for axis, flags in (far | {"output": np.abs(y) > 1.25 * limits.y}).items():
                too_large += [context.name_of(task, {axis: int(at)}) for at in np.flatnonzero(flags.any(axis=0))]
    if too_large:
        cause = f"This model rescales nothing, and trained on inputs within ±{limits.x:g} and outputs within "
        files.warn_of(f"{cause}±{limits.y:g}. These data are outside its range, so leave out --model.", too_large)
    if inside:
        cause = "This model only forecasts. Do not trust it at or before the context's end: pass --horizon N."
        files.warn_of(cause, inside)


def run(command: str, args: list[str]) -> None:
    predict(**parse_options(command, predict, args))
