"""``suggest``, for Python and for the command."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.models.weights import DEFAULT_WEIGHTS, Weights, shared_model
from np_lightning.runtime.devices import choose_device
from np_lightning.runtime.seeding import seeded, stream_rng
from np_lightning.storage.figures import save_figure
from np_lightning.tables.destinations import file_to_write, picture_file
from np_lightning.tables.places import coordinates_in
from np_lightning.tables.reading import Dialect, Marks, Names, Source
from np_lightning.tabular.context import Context, among, read_context
from np_lightning.tabular.maps import Map
from np_lightning.tabular.options import Labels, check_interval, with_shared_help
from np_lightning.tabular.proposals.explore import Exploration
from np_lightning.tabular.proposals.next_points import SAME_WITHIN, choose, pending_runs
from np_lightning.tabular.proposals.region import Region, region_of
from np_lightning.tabular.proposals.search_space import Limits, candidates_within, spans_decades, totals_in
from np_lightning.tabular.targets import Targets

MAX_SUGGESTIONS, MAX_CANDIDATES = 100, 100_000

Bounds = Mapping[str, tuple[float, float]] | Sequence[str]


@with_shared_help
def suggest(
    context: Source,
    *,
    x: Names | None = None,
    y: Names | None = None,
    maximize: bool = False,
    minimize: bool = False,
    explore: bool = False,
    count: int = 1,
    candidates: Source | None = None,
    bounds: Bounds | None = None,
    targets: Source | None = None,
    task: Names | None = None,
    only: Labels | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    plot: str | Path | None = None,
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
    """Propose the next experiments or sensors, from those in a table.

    The result has the proposals, best first, and the prediction at each. With explore it has Y_std, the std there
    today, and Y_region_std, the std over the region once that proposal and those above it have been measured.

    Args:
        context: The experiments so far. Those with no result yet count as under way. None is proposed again.
        x: The columns that you can set: numbers, categories, or yes and no.
        y: The column of results. explore takes several.
        maximize: Look for the highest result.
        minimize: Look for the lowest.
        explore: Look for the places that most reduce the variance over a region. It needs a model with a covariance.
        count: Experiments to propose, up to 100. A model that gives no covariance proposes one at a time.
        candidates: A table of up to 100,000 experiments to choose from.
        bounds: In place of candidates: limits such as heat=20:80, or in Python {"heat": (20, 80)}. By default the
            context's range.
        targets: With explore: the places where predictions are wanted, which are also the candidates if there are no
            others. By default the area that the stations span, the candidates, or the bounds.
        task: With explore: the columns that tell repeated readings of the places apart, such as the date.
        only: With explore: the tasks to judge by. By default up to 16, evenly spaced.
        seed: Seed of the search.
        out: The file to write the result to, of the kind that its name ends in.
        plot: With explore: also draw maps of the mean, the std, and the std with the proposals, to this picture file.
    """
    if maximize + minimize + explore != 1:
        raise UsageError("Pass one of --maximize or --minimize or --explore.")
    for name, value in {"targets": targets, "task": task, "only": only, "plot": plot}.items():
        if value is not None and not explore:
            raise UsageError(f"--{name} goes with --explore.")
    if candidates is not None and bounds:
        raise UsageError("Pass --candidates or --bounds, not both.")
    if not 0 < count <= MAX_SUGGESTIONS or seed < 0:
        raise UsageError(f"count must be 1 to {MAX_SUGGESTIONS} and seed not negative, got {count} and {seed}.")
    check_interval(interval)
    out = file_to_write(out, "--out", model, context, candidates, targets, plot)
    plot = picture_file(plot, model, context, candidates, targets)
    network, sign = shared_model(model, choose_device(device, threads)), 1 if maximize else -1
    dialect = Dialect(decimal, date_format, missing, encoding)
    done = read_context(context, network, dialect, task if explore else [], x, y, log, categories)
    if len(done.columns.y) > 1 and not explore:
        raise UsageError("suggest improves one result at a time. Name one column with --y.")
    if only is not None:
        done.keep_only(only)
    done.read_traits(network, period="none", limits=None)
    limits, whole, rng = _limits(bounds or {}, done.columns.x), done.as_one_task(), stream_rng(seed, "candidates")
    pool, wanted = (None if source is None else Targets.read(source, whole) for source in (candidates, targets))
    if pool and not 0 < len(pool.rows.get((), [])) <= MAX_CANDIDATES:
        raise UsageError(f"--candidates must have 1 to {MAX_CANDIDATES:,} rows with every input.")
    if wanted and not wanted.rows:
        raise UsageError("--targets has no row with every input.")

    is_map = explore and coordinates_in(done.inputs) is not None
    is_drawn = not pool and (bool(limits) or not wanted)
    totals = totals_in(done.inputs.dropna()) if is_drawn and not is_map else {}
    remarks = [f"{' + '.join(parts)} stays at {total:g}, as in every run." for parts, total in totals.items()]
    if network.scales_from_context and not network.units and not is_map:
        allowed = pd.concat([pd.DataFrame(limits), *(each.inputs for each in (pool, wanted) if each)])
        remarks += _log_wide_inputs(done, allowed, skipped=set(done.logged).union(*totals))
        pool, wanted = (each and replace(each) for each in (pool, wanted))  # on the new scale

    with seeded(seed, "suggest", network.device):
        if explore:
            region = region_of(whole, wanted, pool, limits, totals, count, rng)
            result, findings = _explored(network, done, region, count, out, plot)
        else:
            within = 1e-9 if pool else SAME_WITHIN
            pool = pool or Targets.for_each_task(candidates_within(done, limits, totals, sign, count, rng), done)
            usable = pool.rows[()]
            chosen = pool.select(usable[choose(network, done, pool.x[usable], sign, count, within)])
            result, findings = chosen.result(chosen.predicted_by(network, interval), out), _progress(done, sign)
    result.attrs["summary"] = "\n".join([*remarks, *findings])
    return result


def _explored(
    model: NeuralProcess, done: Context, region: Region, count: int, out: Path | None, plot: Path | None
) -> tuple[pd.DataFrame, list[str]]:
    if plot and not Map(done, region.places.inputs.dropna()).can_be_drawn():
        raise UsageError("--plot draws maps, which need two inputs of numbers, and one value of any other at a place.")
    found = Exploration(model, done, region, count)
    result = found.chosen.result(np.stack([found.own_std, found.region_std[1:]]), out, ("std", "region_std"))
    if plot:
        save_figure(found.picture(), plot)
    return result, found.summary()


def _progress(done: Context, sign: float) -> list[str]:
    lines = [f"The best {done.columns.y[0]} so far is {sign * (sign * done.outputs.iloc[done.used, 0]).max():g}."]
    if pending := len(pending_runs(done)):
        lines.insert(0, f"Runs with no result yet, which count as under way: {pending:,}.")
    return lines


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
