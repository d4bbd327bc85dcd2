"""The values that an output can take: stated, or shown by a pile of values at 0, 1 or 100."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from np_lightning.errors import UsageError
from np_lightning.tables.assumptions import SIGNIFICANCE, Assumption

WHOLES = (1, 100)
#: So many values that are all 0 or 1 are answers of yes or no.
MIN_ANSWERS = 4


class Limits(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    counts: bool = False  # whether it takes whole numbers alone
    rows: int = 1  # that it was observed in

    @classmethod
    def of(cls, y: np.ndarray, low: float, high: float) -> "Limits":
        """For the observed values y [N]."""
        return cls(low, high, bool(np.isfinite([low, high]).any() and (np.floor(y) == y).all()), len(y))

    @property
    def bind(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    @property
    def has_two_values(self) -> bool:
        return self.counts and self.high - self.low == 1 and self.low % 1 == 0


def stated_limits(name: str, y: np.ndarray, low: float, high: float) -> tuple[Limits, list[Assumption]]:
    if len(outside := y[(y < low) | (y > high)]):
        raise UsageError(f"--limits keeps '{name}' within {low:g}:{high:g}, and the context has {outside[0]:g}.")
    limits = Limits.of(y, low, high)
    return limits, [Assumption("limits", f"'{name}' lies within {low:g}:{high:g}.")] * limits.bind


def inferred_limits(name: str, y: np.ndarray, has_detection_limit: bool = False) -> tuple[Limits, list[Assumption]]:
    """Values that pile up at 0 are amounts, and those that pile up at 1 or 100 are shares."""
    if len(y) == 0 or y.min() < 0:
        return Limits(), []
    if len(y) >= MIN_ANSWERS and np.array_equal(np.unique(y), [0, 1]):
        high, finding = 1.0, f"is yes or no, since all its {len(y):,} values are 0 or 1"
    elif y.min() < y.max() and y.max() in WHOLES and ends_in_a_pile(-y):
        high = y.max()
        finding = f"lies within 0 to {high:g}, since {(y == high).sum():,} values are {high:g} and none is above"
    elif y.min() == 0 and ends_in_a_pile(y):
        high, finding = math.inf, f"is never negative, since {(y == 0).sum():,} values are 0 and none is below"
    elif has_detection_limit:
        high, finding = math.inf, "is never negative, since it has a detection limit"
    else:
        return Limits(), []
    return Limits.of(y, 0, high), [Assumption("limits", f"'{name}' {finding}.", "--limits none lifts that.")]


def ends_in_a_pile(y: np.ndarray) -> bool:
    """Whether too many values are the least one for chance, if nothing kept them from being lower.

    Values are rounded, so some tie by chance. Under a Gaussian with their mean and std, one that gets as low as the
    least stops there with some probability, and each of the ties has done so. That probability is at most a half,
    since a Gaussian that was fitted to a pile has next to no tail beyond it.
    """
    values, counts = np.unique(y, return_counts=True)
    stops = 0.5
    if len(values) > 1:
        unit = (values - values[0]) / np.ptp(values)
        rounding, mean = np.diff(unit).min(), np.average(unit, weights=counts)
        std = np.sqrt(np.average(np.square(unit - mean), weights=counts))
        below, at_or_below = log_ndtr((np.array([-0.5, 0.5]) * rounding - mean) / std)
        stops = min(stops, -np.expm1(below - at_or_below))
    return bool(counts[0] > 1 and stops ** (counts[0] - 1) < SIGNIFICANCE)
