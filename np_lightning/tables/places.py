"""Inputs that are places: which two are a map's coordinates, and whether the tasks share their stations."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

LONGITUDE, LATITUDE = r"(?<![a-z])(lon|lng|long)(?![a-z])|longitude", r"(?<![a-z])lat(?![a-z])|latitude"
#: Columns called x and y whose ranges differ by more than this factor are hardly in one unit.
MAX_ELONGATED = 20


class Coordinates(NamedTuple):
    east: str
    north: str
    aspect: float  # the length of a unit northwards, in units eastwards


def coordinates_in(inputs: pd.DataFrame) -> Coordinates | None:
    """By the names of typed inputs: lon and lat, easting and northing, or such as x_km and y_km."""
    spans = {name: column.max() - column.min() for name, column in inputs.select_dtypes(float).items()}
    names = {name.casefold(): name for name, span in spans.items() if span > 0}
    for word, east in names.items():
        if re.search(LONGITUDE, word):
            for north in (name for other, name in names.items() if re.search(LATITUDE, other)):
                if north != east and inputs[north].abs().max() <= 90:
                    middle = (inputs[north].min() + inputs[north].max()) / 2
                    return Coordinates(east, north, 1 / math.cos(math.radians(middle)))
        north = names.get(re.sub(r"^x|(?<![a-z])x(?![a-z])", "y", word).replace("east", "north"), east)
        if north != east and 1 / MAX_ELONGATED < spans[north] / spans[east] < MAX_ELONGATED:
            return Coordinates(east, north, 1.0)
    return None


def place_numbers(inputs: pd.DataFrame) -> np.ndarray:
    """Rows with the same inputs get the same number, from 0 up. A row that lacks one gets -1."""
    return inputs.groupby(list(inputs), sort=False).ngroup().fillna(-1).to_numpy(int)


def named_places(cells: pd.DataFrame, places: np.ndarray) -> np.ndarray:
    """``places``, with those of the rows that lack an input wherever another cell tells: a name, or a coordinate."""
    is_placed = places >= 0
    if is_placed.all():
        return places
    found = pd.Series(places).where(is_placed)
    for _, column in cells.items():
        values = pd.Series(column.factorize()[0])
        pairs = pd.DataFrame({"value": values, "place": places})[is_placed & (values >= 0)].drop_duplicates()
        if pairs["place"].is_unique:  # the column describes the place
            found = found.fillna(values.map(pairs.drop_duplicates("value", keep=False).set_index("value")["place"]))
    return found.fillna(-1).to_numpy(int)


def is_network(places: np.ndarray, tasks: Iterable[np.ndarray]) -> bool:
    """Whether most rows lie at a place that another task has too. ``tasks`` holds the rows of each."""
    visits = np.concatenate([np.unique(places[rows]) for rows in tasks])
    return bool((np.bincount(visits)[visits] > 1).mean() > 0.5)
