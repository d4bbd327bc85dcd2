"""``suggest``, for Python and for the command."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.prediction.context import among, read_context
from np_lightning.prediction.next_points import SAME_WITHIN, candidates_within, choose
from np_lightning.prediction.options import check_interval, file_to_write, with_shared_help
from np_lightning.prediction.targets import Targets
from np_lightning.prediction.weights import DEFAULT_WEIGHTS, Weights, seeded, shared_model
from np_lightning.runtime.devices import choose_device
from np_lightning.runtime.seeding import stream_rng
from np_lightning.tables.reading import Dialect, Marks, Names, Source

MOST_SUGGESTIONS, MOST_CANDIDATES = 100, 100_000

Bounds = Mapping[str, tuple[float, float]] | Sequence[str]


@with_shared_help
def suggest(
    context: Source,
    *,
    x: Names | None = None,
    y: Names | None = None,
    maximize: bool = False,
    minimize: bool = False,
    count: int = 1,
    candidates: Source | None = None,
    bounds: Bounds | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    model: Weights = DEFAULT_WEIGHTS,
    interval: float = 0.9,
    log: Names | None = None,
    categories: Names | None = None,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: Marks | None = None,
    encoding: str = "utf-8-sig",
    device: str = "auto",
    threads: int | None = None,
) -> pd.DataFrame:
    """Propose the next experiments, from those in a table.

    The result has the proposals, best first, and the prediction at each.

    Args:
        context: The experiments so far. None is proposed again, even if it has no result yet.
        x: The columns that you can set: numbers, categories, or yes and no.
        y: The column of results.
        maximize: Look for the highest result.
        minimize: Look for the lowest.
        count: Experiments to propose, up to 100. A model that gives no covariance proposes one at a time.
        candidates: A table of up to 100,000 experiments to choose from.
        bounds: In place of candidates: limits such as heat=20:80, or in Python {"heat": (20, 80)}. By default the
            context's range.
        seed: Seed of the search.
        out: The file to write the result to.
    """
    if maximize == minimize:
        raise UsageError("Pass either --maximize or --minimize.")
    if candidates is not None and bounds:
        raise UsageError("Pass --candidates or --bounds, not both.")
    if not 0 < count <= MOST_SUGGESTIONS or seed < 0:
        raise UsageError(f"count must be 1 to {MOST_SUGGESTIONS} and seed not negative, got {count} and {seed}.")
    check_interval(interval)
    out = file_to_write(out, "--out", model, context, candidates)
    network, sign = shared_model(model, choose_device(device, threads)), 1 if maximize else -1
    done = read_context(context, network, Dialect(decimal, date_format, missing, encoding), [], x, y, log, categories)
    if len(done.columns.y) > 1:
        raise UsageError("suggest improves one result at a time. Name one column with --y.")
    if candidates is None:
        limits = _limits(bounds or {}, done.columns.x)
        pool = Targets.for_each_task(candidates_within(done, limits, sign, count, stream_rng(seed, "candidates")), done)
    else:
        pool = Targets.read(candidates, done)
    usable = pool.rows.get((), np.arange(0))
    if not 0 < len(usable) <= MOST_CANDIDATES:
        raise UsageError(f"--candidates must have 1 to {MOST_CANDIDATES:,} rows with every input.")

    with seeded(seed, "suggest", network.device):
        within = SAME_WITHIN if candidates is None else 1e-9
        chosen = pool.select(usable[choose(network, done, pool.x[usable], sign, count, within)])
        result = chosen.result(chosen.predicted_by(network, interval), out)
    best = sign * (sign * done.outputs.iloc[done.used, 0]).max()
    result.attrs["summary"] = f"The best {done.columns.y[0]} so far is {best:g}."
    return result


def _limits(bounds: Bounds, inputs: list[str]) -> dict[str, tuple[float, float]]:
    if isinstance(bounds, Mapping):
        bounds = [f"{name}={low}:{high}" for name, (low, high) in bounds.items()]
    limits = {}
    for text in [bounds] if isinstance(bounds, str) else bounds:
        name, _, ends = text.rpartition("=")
        try:
            low, high = map(float, ends.split(":"))
        except ValueError:
            low = high = math.nan
        if not (name and low <= high and math.isfinite(high - low)):
            raise UsageError(f"--bounds takes COLUMN=LOW:HIGH for each input, such as time=1:2.5, got {text!r}.")
        limits[among(name.strip(), inputs, "--bounds")] = low, high
    return limits
