"""A table as a panel: series that share their times, one for each station and output."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from np_lightning.tables.description import Description
from np_lightning.tables.encoding import as_numbers
from np_lightning.tables.gaps import task_dates
from np_lightning.tables.stated import NONE
from np_lightning.tables.steps import MIN_TIMES
from np_lightning.tables.typed_table import TypedTable

#: The share of all pairs of a time and a station that must have a row.
MIN_OCCUPIED = 0.5


class Panel(NamedTuple):
    """Times and stations are counted from 0. A row that lacks either has -1 for both."""

    values: np.ndarray  # [times, stations, dy] as the model reads them, with NaN in the gaps
    of_context: np.ndarray  # [2, rows]: each row's time and station
    of_targets: np.ndarray
    places: np.ndarray | None  # [stations, 2], with both coordinates in one unit


def panel_of(description: Description, whole: TypedTable) -> Panel | None:
    """``whole`` is the context with its absent rows. The stations are its tasks, or the places that they share."""
    if description.stated.station == NONE or whole.sources is None:
        return None
    if description.time and description.is_one_series:
        times = [as_numbers(each.inputs[description.time.name]) for each in (description, whole)]
        stations, sources = description.task_numbers(), whole.sources["of_task"]
    elif description.stations:
        numbers = {task: number for number, task in enumerate(description.labelled)}
        times = [_task_times(each, numbers) for each in (description, whole)]
        stations, sources = description.stations.numbers, whole.sources["of_place"]
    else:
        return None
    cells = np.stack([pd.factorize(np.concatenate(times), sort=True)[0], np.r_[stations, stations[sources]]])
    cells[:, (cells < 0).any(axis=0)] = -1
    (own, wanted), shape = np.split(cells, [len(stations)], axis=1), cells.max(axis=1) + 1
    if (
        shape[0] < MIN_TIMES
        or shape[1] * description.outputs.shape[1] < 2
        or len(stations) < MIN_OCCUPIED * shape.prod()
    ):
        return None

    y = pd.DataFrame(description.y).replace([-np.inf, np.inf], np.nan)
    values = y.groupby(list(own)).mean().reindex(pd.MultiIndex.from_product(map(range, shape))).to_numpy()
    places = None
    if found := description.coordinates:
        plane = description.inputs[[found.east, found.north]] * [1, found.aspect]
        places = plane.groupby(own[1]).median().reindex(range(shape[1])).fillna(plane.median()).to_numpy()
    return Panel(values.reshape(*shape, -1), own, wanted, places)


def _task_times(typed: TypedTable, numbers: dict) -> np.ndarray:
    """For each row. Tasks that are not dates follow each other as they first come in the table."""
    dates = task_dates(typed)
    times = [numbers.get(task, np.nan) for task in typed.labelled] if dates is None else as_numbers(dates)
    return np.r_[times, np.nan][typed.task_numbers()]
