"""Inputs that are places: which two are a map's coordinates."""

import math
import re
from typing import NamedTuple

import pandas as pd

LONGITUDE, LATITUDE = r"(?<![a-z])(lon|lng|long)(?![a-z])|longitude", r"(?<![a-z])lat(?![a-z])|latitude"
#: Columns called x and y whose ranges differ by more than this factor are hardly in one unit.
MAX_ELONGATED = 20


class Coordinates(NamedTuple):
    east: str
    north: str
    aspect: float  # the length of a unit northwards, in units eastwards
    in_degrees: bool = False


def coordinates_in(inputs: pd.DataFrame) -> Coordinates | None:
    """By the names of typed inputs: lon and lat, easting and northing, or such as x_km and y_km."""
    spans = {name: column.max() - column.min() for name, column in inputs.select_dtypes(float).items()}
    names = {name.casefold(): name for name, span in spans.items() if span > 0}
    for word, east in names.items():
        if re.search(LONGITUDE, word):
            for north in (name for other, name in names.items() if re.search(LATITUDE, other)):
                if north != east and inputs[north].abs().max() <= 90:
                    middle = (inputs[north].min() + inputs[north].max()) / 2
                    return Coordinates(east, north, 1 / math.cos(math.radians(middle)), in_degrees=True)
        north = names.get(re.sub(r"^x|(?<![a-z])x(?![a-z])", "y", word).replace("east", "north"), east)
        if north != east and 1 / MAX_ELONGATED < spans[north] / spans[east] < MAX_ELONGATED:
            return Coordinates(east, north, 1.0)
    return None
