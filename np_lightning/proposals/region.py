"""For ``suggest --explore``: where a sensor may go, and where predictions are wanted."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import Delaunay, QhullError

from np_lightning.errors import UsageError
from np_lightning.gp.local_kriging import search_tree
from np_lightning.proposals.search_space import FAR_CANDIDATES, Bounds, Totals, candidates_within
from np_lightning.tables.description import Description
from np_lightning.tabular.targets import Targets, for_each_task

CELLS_ACROSS = 60


class Region(NamedTuple):
    sites: Targets
    places: Targets
    name: str


def region_of(
    network: Description,
    targets: Targets | None,
    candidates: Targets | None,
    bounds: Bounds,
    totals: Totals,
    count: int,
    rng: np.random.Generator,
) -> Region:
    """``network`` is the context as one task."""
    coordinates, inputs = network.coordinates, network.inputs.dropna()
    further = [name for name in inputs if coordinates and name not in coordinates[:2]]
    is_plane = coordinates is not None and not further
    if targets and not bounds:
        return Region(candidates or targets, targets, "the targets")
    if candidates and not is_plane:
        return Region(candidates, candidates, "the candidates")
    if unknown := [name for name in further if name not in bounds]:
        raise UsageError(
            f"'{unknown[0]}' is known only at the stations. Pass --targets with places that have it, such as a grid."
        )

    if is_plane:
        known = pd.concat([inputs, candidates.inputs.dropna()]) if candidates else inputs
        drawn = _grid(known.drop_duplicates(), bounds)
        name = "the area that the stations and candidates span" if candidates else "the area that the stations span"
    else:
        drawn = candidates_within(network, bounds, totals, 1, count, rng)
        drawn, name = drawn[drawn.index < FAR_CANDIDATES], "the range of the inputs"  # the rest crowd round the best
    places = for_each_task(drawn, network)
    if targets:
        return Region(places, targets, "the targets")
    return Region(candidates or places, places, "the bounds" if bounds else name)


def spread_evenly(x: np.ndarray, most: int) -> np.ndarray:
    """The positions of up to ``most`` different, complete rows of x, which lie as densely everywhere as all do."""
    complete = np.flatnonzero(~np.isnan(x).any(axis=1))
    rows = np.sort(complete[np.unique(x[complete], axis=0, return_index=True)[1]])
    if len(rows) <= most:
        return rows
    # A tree's order keeps neighbours together, so every so many rows of it are a stratified sample.
    order = search_tree((x[rows] - x[rows].min(axis=0)) / np.ptp(x[rows], axis=0).clip(1e-300)).indices
    return np.sort(rows[order[np.linspace(0, len(rows) - 1, most).round().astype(int)]])


def _grid(stations: pd.DataFrame, bounds: Bounds) -> pd.DataFrame:
    """Round numbers within the bounds, or else within the stations' convex hull, which keeps out of empty corners."""
    lines = []
    for name, column in stations.items():
        low, high = bounds.get(name, (column.min(), column.max()))
        step = float(f"{(high - low) / CELLS_ACROSS:.2g}")
        line = step * np.arange(np.ceil(low / step), high / step + 1e-9) if step else np.array([low])
        lines.append(np.clip([float(f"{value:.12g}") for value in line], low, high))
    grid = pd.MultiIndex.from_product(lines, names=list(stations)).to_frame(index=False)
    if bounds:
        return grid
    try:
        inside = grid[Delaunay(stations - stations.mean()).find_simplex(grid - stations.mean()) >= 0]
    except QhullError:
        inside = grid[:0]
    if len(inside) < CELLS_ACROSS:
        raise UsageError("The stations lie on one line, and span no area. Pass --bounds or --targets.")
    return inside
