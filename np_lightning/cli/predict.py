"""``np-lightning predict``"""

import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Literal

from np_lightning import checkpoint_format
from np_lightning.cli.hardware import choose_device
from np_lightning.cli.options import parse_options
from np_lightning.cli.streams import remarks_beside
from np_lightning.cli.user_code import IMPORTED
from np_lightning.data.table_file import Dialect, TableFile, column_list
from np_lightning.errors import OutsideTraining, UsageError, require_positive
from np_lightning.integrations import files
from np_lightning.integrations.file_plot import draw_predictions
from np_lightning.models import NeuralProcess
from np_lightning.models.loading import model_from
from np_lightning.plots import save_figure
from np_lightning.seeding import seed_torch
from np_lightning.training.ownership import output_file

PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


def predict(
    context: str,
    out: str,
    model: str = "general",
    targets: str | None = None,
    grid: int | None = None,
    x: list[str] | None = None,
    y: list[str] | None = None,
    task: list[str] | None = None,
    interval: float = 0.9,
    plot: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: str | None = None,
    encoding: str = "utf-8-sig",
    device: str = "auto",
    threads: int | None = None,
) -> None:
    """Predict a mean, std and interval for each target, from the observed points in a CSV or TSV file.

    Args:
        context: The observed points. Files can be up to 200 MB.
        out: The file to write: the targets' rows and columns, then the predictions.
        model: Shipped weights, a checkpoint or a run folder. The default needs no training.
        targets: The points to predict at.
        grid: In place of targets: this many values along each input, across the context's range.
        x: The input columns: numbers or dates. A model trained on a table knows its own.
        y: The output columns.
        task: The columns that tell curves apart.
        interval: The probability inside the interval.
        plot: Also draw the predictions to this picture file.
        decimal: The decimal mark. By default a point, or a comma where semicolons separate numbers that have one.
        date_format: For dates that are not ISO 8601, such as %d/%m/%Y.
        missing: One more mark of a missing value, such as -99.99.
        encoding: The files' text encoding.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
    """
    _check_options(targets, grid, interval, plot)
    inputs = [context, targets, checkpoint_format.locate(model), *IMPORTED]
    out_file, plot_file = output_file(out, "--out", [*inputs, plot]), plot and output_file(plot, "--plot", inputs)
    checkpoint = checkpoint_format.read(model)
    network = model_from(checkpoint).to(choose_device(device, threads))
    trained_on = (checkpoint[checkpoint_format.KEY].get("data") or {}).get("init_args", {}) if network.units else {}
    given = {"task": task, "x": x, "y": y}
    columns = files.Columns(
        *(column_list(trained_on.get(key) if names is None else ",".join(names)) for key, names in given.items())
    )
    _check_columns(network, columns, trained_on)

    dialect = Dialect(
        decimal, date_format or trained_on.get("date_format"), missing or trained_on.get("missing"), encoding
    )
    try:
        source = TableFile(context, [*columns.task, *columns.x, *columns.y], dialect)
    except UsageError as error:
        if task is None and any(f"no column '{name}'" in str(error) for name in columns.task):
            raise UsageError(f"{error} For a single curve, pass --task ''.") from error
        raise
    observed = files.Context(source, columns)
    source = TableFile(targets, [*columns.task, *columns.x], dialect) if targets else source
    wanted = files.Targets.on_grid(grid, observed) if grid else files.Targets.from_file(source, observed)
    names = files.output_names(wanted, columns.y)

    seed_torch(0, "predict", 0, network.device)
    with warnings.catch_warnings(record=True, action="always", category=OutsideTraining) as caught:
        predicted = files.predict_rows(network, observed, wanted, interval)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"warning: {message}", file=sys.stderr)
    files.write_predictions(out_file, wanted, names, predicted, source if len(source.header) > 1 else observed.file)
    if plot_file:
        save_figure(draw_predictions(observed, wanted, predicted, interval), plot_file)
    done = sum(map(len, wanted.rows.values()))
    say = partial(print, file=remarks_beside(out_file))
    say(f"Wrote {done:,} predictions to {out}" + (f", and a picture to {plot}" if plot else ""))
    if (empty := len(wanted.x) - done) or observed.left_out:
        say(f"Missing values: {observed.left_out:,} context rows left out, {empty:,} target rows left empty.")


def _check_options(targets: str | None, grid: int | None, interval: float, plot: str | None) -> None:
    if (targets is None) == (grid is None):
        raise UsageError("Pass either --targets FILE or --grid N.")
    require_positive(grid=1 if grid is None else grid)
    if not 0 < interval < 1:
        raise UsageError(f"interval must lie between 0 and 1, such as 0.9, got {interval}.")
    if plot and Path(plot).suffix.lower() not in PICTURE_SUFFIXES:
        raise UsageError(f"--plot must end in one of {' '.join(PICTURE_SUFFIXES)}, got {plot}.")


def _check_columns(model: NeuralProcess, columns: files.Columns, trained_on: dict) -> None:
    if not columns.x or not columns.y:
        raise UsageError("Name the input and output columns with --x and --y.")
    if not model.takes_inputs(len(columns.x)) or (len(columns.y) != model.dim_y and (model.dim_y > 1 or model.units)):
        raise UsageError(
            f"The model takes {'up to ' * model.scales_from_context}{model.dim_x} inputs and predicts {model.dim_y} "
            f"outputs, not {len(columns.x)} and {len(columns.y)}. Train one on your data with "
            "`np-lightning fit --config configs/table.yaml`."
        )
    for key in ("x", "y") if trained_on else ():
        theirs, ours = (
            [name.casefold() for name in names] for names in (column_list(trained_on[key]), getattr(columns, key))
        )
        if theirs != ours and sorted(theirs) == sorted(ours):
            raise UsageError(
                f"The model was trained with --{key} in the order {','.join(column_list(trained_on[key]))}."
            )


def run(command: str, args: list[str]) -> None:
    predict(**parse_options(command, predict, args))
