"""The scales on which a series' terms may add: its own, or a logarithm's."""

from typing import NamedTuple

import numpy as np

#: Seasons that multiply are fitted to log(y + offset). These are the offsets tried, as shares of the mean.
OFFSETS = (0.0, 0.2, 1.0)


class Scale(NamedTuple):
    """The standardised outputs, or those of log(y + offset), to which seasons add."""

    offset: float | None
    spread: float
    values: np.ndarray
    log_slope: float  # summed over the rows, which makes the evidence of two scales comparable

    @classmethod
    def of(cls, y: np.ndarray, offset: float | None = None) -> "Scale":
        warped = y if offset is None else np.log(y + offset)
        unit = (warped - warped.min()) / np.ptp(warped)  # whose squares cannot overflow
        spread = unit.std() * np.ptp(warped)
        log_slope = -len(y) * np.log(spread) - (0 if offset is None else warped.sum())
        return cls(offset, spread, (unit - unit.mean()) / unit.std(), log_slope)


def offsets_for(y: np.ndarray) -> list[float | None]:
    """None, for y itself, and then those of the logarithms that suit it, the most curved first."""
    # Over a narrow range a logarithm is straight, and where most values are zero it would understate the mean.
    if not (0 <= y.min() < 0.999 * y.max() and np.median(y) > 0):
        return [None]
    return [None, *(share * y.mean() for share in OFFSETS if y.min() + share * y.mean() > 0)]
