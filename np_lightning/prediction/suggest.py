"""``suggest``, for Python and for the command."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.prediction.context import Context, among, read_context
from np_lightning.prediction.next_points import SAME_WITHIN, choose, pending_runs
from np_lightning.prediction.options import check_interval, file_to_write, with_shared_help
from np_lightning.prediction.search_space import Limits, candidates_within, spans_decades, totals_in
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
        context: The experiments so far. Those with no result yet count as under way. None is proposed again.
        x: The columns that you can set: numbers, categories, or yes and no.
        y: The column of results.
        maximize: Look for the highest result.
        minimize: Look for the lowest.
        count: Experiments to propose, up to 100. A model that gives no covariance proposes one at a time.
        candidates: A table of up to 100,000 experiments to choose from.
        bounds: In place of candidates: limits such as heat=20:80, or in Python {"heat": (20, 80)}. By default the
            context's range.
        seed: Seed of the search.
        out: The file to write the result to, of the kind that its name ends in.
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
    limits = _limits(bounds or {}, done.columns.x)
    pool = None if candidates is None else Targets.read(candidates, done)
    totals = totals_in(done.inputs.dropna()) if pool is None else {}
    remarks = [f"{' + '.join(parts)} stays at {total:g}, as in every run." for parts, total in totals.items()]
    if network.scales_from_context and not network.units:
        allowed = pd.DataFrame(limits) if pool is None else pool.inputs
        remarks += _log_wide_inputs(done, allowed, skipped=set(done.logged).union(*totals))
    done.read_traits(network, period="none", limits=None)
    if pool is None:
        drawn = candidates_within(done, limits, totals, sign, count, stream_rng(seed, "candidates"))
        pool = Targets.for_each_task(drawn, done)
    usable = pool.rows.get((), np.arange(0))
    if not 0 < len(usable) <= MOST_CANDIDATES:
        raise UsageError(f"--candidates must have 1 to {MOST_CANDIDATES:,} rows with every input.")

    with seeded(seed, "suggest", network.device):
        within = SAME_WITHIN if candidates is None else 1e-9
        points = done.encoding(pool.inputs.iloc[usable])
        chosen = pool.select(usable[choose(network, done, points, sign, count, within)])
        result = chosen.result(chosen.predicted_by(network, interval), out)
    best = sign * (sign * done.outputs.iloc[done.used, 0]).max()
    if pending := len(pending_runs(done)):
        remarks.append(f"Runs with no result yet, which count as under way: {pending:,}.")
    result.attrs["summary"] = "\n".join([*remarks, f"The best {done.columns.y[0]} so far is {best:g}."])
    return result


def _log_wide_inputs(done: Context, allowed: pd.DataFrame, skipped: set[str]) -> list[str]:
    """Puts the inputs that span decades on a log scale, and says which. ``allowed`` has values that may be proposed."""
    remarks = []
    for name, column in done.inputs.select_dtypes(float).items():
        values = pd.concat([column, allowed.get(name)])
        if name not in skipped and values.min() >= 0 and spans_decades(column):
            offset = 0 if values.min() > 0 else column[column > 0].min() / 2
            done.encoding.logged += (name,)
            done.encoding.offsets = {**done.encoding.offsets, name: offset}
            remarks.append(f"{name} spans decades, so it is searched on a log scale.")
    return remarks


def _limits(bounds: Bounds, inputs: list[str]) -> Limits:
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
