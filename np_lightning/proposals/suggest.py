"""``suggest``, for Python and for the command."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.models.weights import DEFAULT_WEIGHTS, Weights
from np_lightning.proposals.acquisition import SAME_WITHIN, best_batch, pending_runs
from np_lightning.proposals.explore import Exploration
from np_lightning.proposals.region import Region, region_of
from np_lightning.proposals.search_space import Bounds, Totals, candidates_within, spans_decades, totals_in
from np_lightning.runtime.seeding import stream_rng
from np_lightning.storage.figures import save_figure
from np_lightning.tables.angles import turned
from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.description import Description
from np_lightning.tables.destinations import file_to_write, picture_file
from np_lightning.tables.reading import Marks, Names, Source, column_list
from np_lightning.tables.stated import NONE, Periods, Ranges, TaskLabels, ranges_of
from np_lightning.tables.understanding import NO_OUTPUT
from np_lightning.tabular.conditioning import NOT_FOR_CLASSES, count_classes
from np_lightning.tabular.maps import Map
from np_lightning.tabular.options import predicting, with_shared_help
from np_lightning.tabular.predictive import ends_of
from np_lightning.tabular.predictor import Predictor
from np_lightning.tabular.results import parts_of, summarised, write_result
from np_lightning.tabular.targets import for_each_task, read_targets

MAX_SUGGESTIONS, MAX_CANDIDATES = 100, 100_000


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
    bounds: Ranges = None,
    targets: Source | None = None,
    task: Names | None = None,
    only: TaskLabels | None = None,
    seed: int = 0,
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
    options = dict(locals(), task=task if explore else "")
    if maximize + minimize + explore != 1:
        raise UsageError("Pass one of --maximize or --minimize or --explore.")
    for name, value in {"targets": targets, "task": task, "only": only, "plot": plot}.items():
        if value is not None and not explore:
            raise UsageError(f"--{name} goes with --explore.")
    if candidates is not None and bounds:
        raise UsageError("Pass --candidates or --bounds, not both.")
    if not 0 < count <= MAX_SUGGESTIONS or seed < 0:
        raise UsageError(f"count must be 1 to {MAX_SUGGESTIONS} and seed not negative, got {count} and {seed}.")
    ends = ends_of(interval)
    out = file_to_write(out, "--out", model, context, candidates, targets, plot)
    plot = picture_file(plot, model, context, candidates, targets)
    with predicting(options, "suggest") as predictor:
        done, sign, rng = predictor.description, 1 if maximize else -1, stream_rng(seed, "candidates")
        if len(done.columns.y) > 1 and not explore:
            raise UsageError("suggest improves one result at a time. Name one column with --y.")
        if count_classes(predictor.model):
            raise UsageError(NOT_FOR_CLASSES)
        box, whole = _bounds(bounds, done), done.as_one_task()
        pool, wanted = (None if source is None else read_targets(source, whole) for source in (candidates, targets))
        if pool and not 0 < len(pool.rows.get((), [])) <= MAX_CANDIDATES:
            raise UsageError(f"--candidates must have 1 to {MAX_CANDIDATES:,} rows with every input.")
        if wanted and not wanted.rows:
            raise UsageError("--targets has no row with every input.")

        is_map, is_drawn = explore and done.coordinates is not None, not pool and (bool(box) or not wanted)
        totals = totals_in(done.inputs.dropna()) if is_drawn and not is_map else {}
        done = _with_totals(done, totals)
        if predictor.model.scales_from_context and not (done.is_trained_on or is_map or column_list(log) == [NONE]):
            allowed = pd.concat([pd.DataFrame(box), *(each.inputs for each in (pool, wanted) if each)])
            done = _with_wide_inputs_logged(done, allowed, totals)
        predictor.description = done

        if explore:
            region = region_of(done.as_one_task(), wanted, pool, box, totals, count, rng)
            result, findings = _explored(predictor, region, count, out, plot)
        else:
            within = 1e-9 if pool else SAME_WITHIN
            pool = pool or for_each_task(candidates_within(done, box, totals, sign, count, rng), done)
            usable, quiet = pool.rows[()], Predictor(predictor.model, done)  # which would warn of every candidate
            chosen = pool.select(usable[best_batch(quiet, pool.inputs.iloc[usable], sign, count, within)])
            parts = parts_of(predictor.predict(chosen.inputs, shares=ends), ends)
            result, findings = write_result(done, chosen, parts, out), _progress(done, sign)
    assumptions = [done.stations.assumption] if explore and done.stations else []
    return summarised(
        result, assumptions + [each for each in predictor.assumptions if each.topic != NO_OUTPUT], *findings
    )


def _explored(
    predictor: Predictor, region: Region, count: int, out: Path | None, plot: Path | None
) -> tuple[pd.DataFrame, list[str]]:
    if plot and not Map(predictor.description, region.places.inputs.dropna()).can_be_drawn():
        raise UsageError("--plot draws maps, which need two inputs of numbers, and one value of any other at a place.")
    found = Exploration(predictor, region, count)
    parts = {"std": found.own_std, "region_std": found.region_std[1:]}
    result = write_result(predictor.description, found.chosen, parts, out)
    if plot:
        save_figure(found.picture(), plot)
        predictor.warned.clear()  # the choice has given them
    return result, found.summary()


def _progress(done: Description, sign: float) -> list[str]:
    lines = [f"The best {done.columns.y[0]} so far is {sign * (sign * done.outputs.iloc[done.used, 0]).max():g}."]
    if pending := len(pending_runs(done)):
        lines.insert(0, f"Runs with no result yet, which count as under way: {pending:,}.")
    return lines


def _with_totals(done: Description, totals: Totals) -> Description:
    assumptions = [
        Assumption("total", f"{' + '.join(parts)} stays at {total:g}, as in every run.", "--candidates gives others.")
        for parts, total in totals.items()
    ]
    return replace(done, assumptions=(*done.assumptions, *assumptions))


def _with_wide_inputs_logged(done: Description, allowed: pd.DataFrame, totals: Totals) -> Description:
    """``allowed`` has values that may be proposed."""
    logged, assumptions, skipped = dict(done.logged), [], set(done.logged).union(*totals)
    for name, column in done.inputs.select_dtypes(float).items():
        values = pd.concat([column, allowed.get(name)])
        if name not in skipped and values.min() >= 0 and spans_decades(column):
            logged[name] = 0 if values.min() > 0 else column[column > 0].min() / 2
            finding = f"{name} spans decades, so it is searched on a log scale."
            assumptions.append(Assumption("log scale", finding, "--log none keeps it straight."))
    return replace(done, logged=logged, assumptions=(*done.assumptions, *assumptions))


def _bounds(given: Ranges, done: Description) -> Bounds:
    bounds = ranges_of(given, done.columns.x, "--bounds", "time=1:2.5")
    if done.longitude and (ends := bounds.get(done.longitude.name)):
        west = float(turned(np.array(ends[0]), done.longitude.cut))
        bounds[done.longitude.name] = west, west + ends[1] - ends[0]
    if not all(math.isfinite(high - low) for low, high in bounds.values()):
        raise UsageError("--bounds takes COLUMN=LOW:HIGH with both ends, such as time=1:2.5.")
    return bounds
