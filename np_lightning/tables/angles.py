"""Degrees on a circle: directions, and longitudes on both sides of the meridian at which their numbers jump."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from np_lightning.tables.assumptions import Assumption

DIRECTION = r"(?<![a-z])(w(ind)?dir|dir|wd|direction|bearing|heading|azimuth)(?![a-z])"
#: A direction is read on the circle if that shrinks its spread to this share.
MAX_SPREAD = 0.9


class Circle(NamedTuple):
    """A column's numbers run from ``written_from`` for one turn, and are worked with from ``cut``."""

    name: str
    written_from: float
    cut: float

    def unwrapped(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{self.name: turned(frame[self.name], self.cut)})

    def as_written(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{self.name: turned(frame[self.name], self.written_from)})


def turned(degrees: np.ndarray, start: float | np.ndarray) -> np.ndarray:
    """By whole turns, into the one that begins at ``start``."""
    return np.round(degrees - 360 * np.floor((degrees - start) / 360), 10)


def written_from(degrees: np.ndarray) -> float:
    return -180.0 if (degrees < 0).any() else 0.0


def around_their_mean(degrees: np.ndarray) -> np.ndarray:
    """Cut opposite the mean direction, where the fewest cross. NaN stays."""
    return turned(degrees, np.degrees(np.angle(np.nansum(np.exp(1j * np.radians(degrees))))) - 180)


def direction_in(name: str, y: np.ndarray) -> list[Assumption]:
    """It takes the name as well as the values: a machine that is off or at 350 kW has such values too."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    if not len(y) or not re.search(DIRECTION, words) or y.min() < -180 or y.max() > written_from(y) + 360:
        return []
    if not around_their_mean(y).std() < MAX_SPREAD * y.std():
        return []
    finding = f"'{name}' is a direction in degrees, by its name and its values near both ends of the circle."
    return [Assumption("angles", finding, "--angles none reads it as a plain number.")]


def longitudes_in(column: pd.Series) -> tuple[Circle, Assumption] | None:
    """If the places span over half the globe as they are written, and under half of it across the jump."""
    values = np.unique(column.dropna())
    if not 180 < np.ptp(values) <= 360 or np.diff(values).max() <= 180:
        return None
    widest, start = np.diff(values).argmax(), written_from(values)
    finding = (
        f"'{column.name}' runs east from {values[widest + 1]:g} to {values[widest]:g}, across {start % 360:g}°, "
        "since no place lies on the other half of the globe."
    )
    circle = Circle(str(column.name), start, values[widest : widest + 2].mean())
    return circle, Assumption("angles", finding, "--angles none reads it as a plain number.")
