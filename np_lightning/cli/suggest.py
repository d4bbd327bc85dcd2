"""``np-lightning suggest``"""

import math
import warnings
from importlib.util import find_spec
from typing import Literal

import numpy as np

from np_lightning import load
from np_lightning.cli import table_options
from np_lightning.cli.hardware import choose_device
from np_lightning.cli.options import parse_options
from np_lightning.cli.streams import remarks_beside
from np_lightning.cli.user_code import IMPORTED
from np_lightning.errors import UsageError, require_positive
from np_lightning.prediction import files
from np_lightning.prediction.arrays import DEFAULT_WEIGHTS
from np_lightning.runtime.seeding import seed_torch, stream_rng
from np_lightning.storage import checkpoint_format
from np_lightning.storage.ownership import output_file
from np_lightning.tables.table_file import Dialect

MOST_SUGGESTIONS, MOST_CANDIDATES = 100, 100_000


def suggest(
    context: str,
    out: str,
    x: list[str] | None = None,
    y: list[str] | None = None,
    maximize: bool = False,
    minimize: bool = False,
    count: int = 1,
    candidates: str | None = None,
    bounds: list[str] | None = None,
    model: str = DEFAULT_WEIGHTS,
    interval: float = 0.9,
    seed: int = 0,
    log: list[str] | None = None,
    categories: list[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: list[str] | None = None,
    encoding: str = "utf-8-sig",
    device: str = "auto",
    threads: int | None = None,
) -> None:
    """Propose the next experiments, from the finished ones in a CSV or TSV file. It needs the botorch extra.

    Args:
        context: The experiments so far. None is proposed again, even if it has no result yet.
        out: The file to write: the proposals, best first, and the prediction at each.
        x: The columns that you can set: numbers, categories, or yes and no.
        y: The column of results.
        maximize: Look for the highest result.
        minimize: Look for the lowest.
        count: Experiments to propose, up to 100.
        candidates: A file of up to 100,000 experiments to choose from.
        bounds: In place of candidates: limits such as temperature=20:80. By default the context's range.
        model: Shipped weights, a checkpoint or a run folder. One that gives no covariance proposes one at a time.
        interval: The probability inside the interval.
        seed: Seed of the search.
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
    if find_spec("botorch") is None:
        raise UsageError("suggest needs BoTorch. Install the extra with: pip install 'np-lightning[botorch]'")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about gpytorch's own use of torch.jit
        from botorch.exceptions import UnsupportedError

    from np_lightning.prediction.next_points import SAME_WITHIN, candidates_within, choose

    columns = files.Columns([], table_options.names_in(x), table_options.names_in(y))
    _check_options(columns, maximize, minimize, count, bool(candidates and bounds), seed)
    table_options.check_interval(interval)
    out_file = output_file(out, "--out", [context, candidates, checkpoint_format.locate(model), *IMPORTED])
    network, sign = load(model).to(choose_device(device, threads)), 1 if maximize else -1
    table_options.check_columns(network, columns)
    limits = dict(_bound(text, columns.x) for text in bounds or [])

    with table_options.warnings_as_lines():
        dialect = Dialect(decimal, date_format, list(missing or []), encoding)
        done = table_options.read_context(context, columns, dialect, network, log, categories)
        if candidates:
            pool, like = table_options.read_targets(candidates, done)
            if not 0 < len(pool.rows.get((), [])) <= MOST_CANDIDATES:
                raise UsageError(f"{candidates} must have 1 to {MOST_CANDIDATES:,} rows with every input.")
        else:
            drawn = candidates_within(done, limits, sign, count, stream_rng(seed, "candidates"))
            pool, like = files.Targets.of_inputs(drawn, [()], done), done.file
        names, usable = files.output_names(pool, columns.y), pool.rows[()]
        seed_torch(seed, "suggest", 0, network.device)
        try:
            rows = usable[choose(network, done, pool.x[usable], sign, count, 1e-9 if candidates else SAME_WITHIN)]
        except UnsupportedError as error:
            raise UsageError(f"{model} gives no covariance, so it proposes one at a time. Pass --count 1.") from error
        chosen = files.Targets(pool.header, pool.cells.iloc[rows], pool.x[rows], {(): np.arange(count)})
        predicted = files.predict_rows(network, done, chosen, interval)
    files.write_predictions(out_file, chosen, names, predicted, like)
    best = sign * (sign * done.outputs.iloc[done.used, 0]).max()
    message = f"Wrote {count} experiment{'s' * (count > 1)} to {out}. The best {columns.y[0]} so far is {best:g}."
    print(message, file=remarks_beside(out_file))


def _check_options(columns: files.Columns, maximize: bool, minimize: bool, count: int, both: bool, seed: int) -> None:
    if maximize == minimize:
        raise UsageError("Pass either --maximize or --minimize.")
    if both:
        raise UsageError("Pass --candidates or --bounds, not both.")
    if len(columns.y) > 1:
        raise UsageError("suggest improves one result at a time. Name one column with --y.")
    require_positive(count=count)
    if count > MOST_SUGGESTIONS or seed < 0:
        raise UsageError(f"count must be at most {MOST_SUGGESTIONS} and seed not negative, got {count} and {seed}.")


def _bound(text: str, inputs: list[str]) -> tuple[str, tuple[float, float]]:
    name, _, limits = text.rpartition("=")
    try:
        low, high = map(float, limits.split(":"))
    except ValueError:
        low = high = math.nan
    if not (name and low <= high and math.isfinite(high - low)):
        raise UsageError(f"--bounds takes COLUMN=LOW:HIGH for each input to limit, such as time=1:2.5, got {text!r}.")
    return table_options.among(name.strip(), inputs, "--bounds"), (low, high)


def run(command: str, args: list[str]) -> None:
    suggest(**parse_options(command, suggest, args))
