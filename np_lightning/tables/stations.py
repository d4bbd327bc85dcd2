"""Whether the tasks of a table share their places, as the dates of a sensor network share its stations."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from np_lightning.errors import counted
from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.coordinates import coordinates_in
from np_lightning.tables.labels import labels
from np_lightning.tables.reading import plain
from np_lightning.tables.stated import NONE
from np_lightning.tables.typed_table import TypedTable
from np_lightning.tables.writing import as_text

#: Coordinates within this share of the network's extent may be one place, rounded in two ways.
ROUNDING = 0.002
#: A column names the stations if it tells the place of this share of the rows. Others may have moved.
MIN_NAMED = 0.9
#: Inputs that are not coordinates are shared if the tasks have this share of all pairs of a task and a place.
MIN_OCCUPIED = 2 / 3


class Stations(NamedTuple):
    numbers: np.ndarray  # of each row's station, from 0 up, or -1
    assumption: Assumption


def stations_of(typed: TypedTable, inputs: list[str], stated: str | None) -> Stations | None:
    """``inputs`` are those that make a place, and ``stated`` is the column of names."""
    if stated == NONE or not inputs or (len(typed.labelled) < 2 and stated is None):
        return None
    if stated is not None:
        numbers = _numbered(typed.table[stated])
        return Stations(numbers, Assumption("stations", f"The column '{stated}' names {numbers.max() + 1:,} stations."))

    places, tasks = typed.inputs[inputs], typed.task_numbers()
    numbers, known_by = place_numbers(places), f"known by {', '.join(inputs)}"
    if coordinates := coordinates_in(places):
        plane = places[list(coordinates[:2])]
        plane = plane / np.ptp(plane.dropna().to_numpy(), axis=0).max()
        if named := _by_name(typed, plane, tasks):
            numbers, known_by = named[1], f"named in '{named[0]}'"
        else:
            numbers = _rounded_together(numbers, plane, tasks)
    visits = _visits(numbers, tasks)
    occupied = len(visits) / (len(typed.labelled) * max(1, numbers.max() + 1))
    if not _recur(visits) or not (coordinates or occupied > MIN_OCCUPIED):
        return None
    finding = (
        f"The tasks share {counted(numbers.max() + 1, 'stations' if coordinates else 'places')}, {known_by}, "
        f"since they have {occupied:.0%} of all such rows."
    )
    return Stations(numbers, Assumption("stations", finding, "--station names their column, or none."))


def place_numbers(inputs: pd.DataFrame) -> np.ndarray:
    """Rows with the same inputs get the same number, from 0 up. A row that lacks one gets -1."""
    return inputs.groupby(list(inputs), sort=False).ngroup().fillna(-1).to_numpy(int)


def _numbered(column: pd.Series) -> np.ndarray:
    codes, distinct = (as_text(column) if column.dtype == object else column).factorize()
    text = labels(pd.Series(distinct)).map(plain)
    return np.r_[text.mask(text == "").factorize()[0], -1][codes]


def _visits(numbers: np.ndarray, tasks: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"station": numbers, "task": tasks})[(numbers >= 0) & (tasks >= 0)].drop_duplicates()


def _recur(visits: pd.DataFrame) -> bool:
    """Whether most lie at a place that another task has too."""
    return bool(visits["station"].duplicated(keep=False).mean() > 0.5)


def _by_name(typed: TypedTable, plane: pd.DataFrame, tasks: np.ndarray) -> tuple[str, np.ndarray] | None:
    """Of the other columns whose values recur, each at one place, the first that tells the most stations apart."""
    used, found = {typed.table.position(name) for names in typed.columns for name in names}, []
    for position, column in typed.table.cells.items():
        if position in used or not _recur(_visits(numbers := _numbered(column), tasks)):
            continue
        groups = plane.groupby(numbers)
        stays = ((groups.max() - groups.min()).max(axis=1) <= 2 * ROUNDING).drop(-1, errors="ignore")
        if stays.reindex(numbers, fill_value=False).mean() >= MIN_NAMED:
            found.append((typed.table.header[position].strip(), numbers))
    return max(found, key=lambda each: (each[1].max(), -(each[1] < 0).sum()), default=None)


def _rounded_together(numbers: np.ndarray, plane: pd.DataFrame, tasks: np.ndarray) -> np.ndarray:
    """A place is its nearest neighbour's if they lie within a rounding and no task has both."""
    centres = plane[numbers >= 0].groupby(numbers[numbers >= 0]).first().to_numpy()
    distances, nearest = KDTree(centres).query(centres, k=[2], distance_upper_bound=ROUNDING)
    same = np.arange(len(centres))
    if len(near := np.flatnonzero(np.isfinite(distances))):
        visits = _visits(numbers, tasks).groupby("station")["task"].agg(set)
        for place, other in zip(near, nearest[near, 0], strict=True):
            if other < place and not visits.get(place, set()) & visits.get(other, set()):
                same[place] = same[other]
    return np.r_[np.unique(same, return_inverse=True)[1], -1][numbers]
