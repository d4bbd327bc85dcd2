"""Level shifts and additive outliers (Chen and Liu, 1993): changes from one row to the next that are like no others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

#: A few changes are jumps if they are this many times the size of every other, which a heavy tail seldom gives.
MIN_RATIO = 1.6
#: At most so many changes, and one in so many.
MAX_JUMPS, ROWS_A_JUMP = 6, 8
#: The chance that a jump in the last row is a new level, and not an outlier.
STAYS = 0.5


@dataclass(frozen=True)
class LevelShift:
    before: float  # the time of the last row at the old level
    at: float
    is_last: bool  # whether one row is all that has been seen of the new level
    row: int  # that row's position in the series as it was given

    def columns(self, t: np.ndarray) -> np.ndarray:
        """The chance of the new level: [N, 1]."""
        chance = np.interp(t, [self.before, self.at], [0, 1])
        return np.where(self.is_last & (t > self.at), STAYS, chance)[:, None]

    def groups(self, width: int) -> np.ndarray:
        return np.zeros(1, dtype=int)


class NoiseByLevel(NamedTuple):
    """Noise follows the level on a log scale, and stays as it was on the series' own. A few rows at a new level cannot
    tell which, so each level's variance is averaged over the scales, by their evidence."""

    starts: np.ndarray  # [S]
    factors: np.ndarray  # [S + 1], on the std that the likeliest scale gives

    @classmethod
    def of(
        cls, t: np.ndarray, y: np.ndarray, shifts: list[LevelShift], chances: dict[float | None, float]
    ) -> "NoiseByLevel":
        """``chances`` are by the offset of a log scale, or None."""
        starts = np.array([shift.at for shift in shifts if not shift.is_last])
        levels = np.array([(part if len(part) else y).mean() for part in np.split(y, np.searchsorted(t, starts))])
        gains = np.array([levels**0 if each is None else (levels + each) / (y.mean() + each) for each in chances])
        shares = np.array(list(chances.values()))
        return cls(starts, np.sqrt(shares @ gains**2) / gains[shares.argmax()])

    def factor(self, t: np.ndarray) -> np.ndarray:
        return self.factors[np.searchsorted(self.starts, t, side="right")]


def jumps_in(t: np.ndarray, y: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Among distinct, sorted times: the rows at which a new level may begin, and the outliers."""
    steps = np.maximum(np.diff(t) / step, 1)
    changes = (np.diff(y) - steps * np.median(np.diff(y) / steps)) / np.sqrt(steps)
    order = np.argsort(-np.abs(changes))[: 1 + min(MAX_JUMPS, len(changes) // ROWS_A_JUMP)]
    sizes = np.abs(changes[order])
    # Where most rows repeat the last, as days without rain do, any change at all would stand out.
    (gaps,) = np.nonzero((sizes[:-1] > MIN_RATIO * sizes[1:]) & (np.median(np.abs(changes)) > 0 or not sizes[1:].any()))
    rows = np.sort(order[: gaps[-1] + 1 if len(gaps) else 0]) + 1
    # An outlier's other change may be the smaller one, and so not among them.
    back, forth = np.r_[0, changes][rows - 1], np.r_[changes, 0][rows]
    returns, has_returned = (other / changes[rows - 1] < -0.5 for other in (forth, back))
    outliers = np.unique(np.r_[rows[returns], rows[has_returned | (rows == 1)] - 1])
    return rows[~(returns | has_returned | (rows == 1))], outliers
