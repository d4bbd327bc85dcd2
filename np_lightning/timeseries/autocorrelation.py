"""Noise with a memory, against which a season must prove itself: white noise of variance 1, plus a level that wanders.

The level keeps a share of its last value and adds a move, and each move keeps a share of the last move. So it spans
short-lived disturbances, random walks and smooth curves. Its precision Q at the n distinct times has five diagonals,
and all work is linear. With Z [N, n] marking each row's time, and A = Q + ZᵀZ:

    C = I + Z Q⁻¹ Zᵀ,    C⁻¹ = I - Z A⁻¹ Zᵀ,    log |C| = log |A| - log |Q|
"""

import numpy as np
from scipy.linalg.lapack import dpbtrf, dpbtrs

#: The choices: the variance of a step's move, with each pair of the steps in which the level and the moves forget.
RATES = 10 ** np.array([-4, -3, -2, -1.3, -0.7, 0, 0.7, 1.5, 3])
AT_ONCE, NEVER = 1e-6, np.inf
MEMORIES = np.array(
    [*((steps, AT_ONCE) for steps in (1, 3, 10, 50, NEVER)), (3, 3), (8, 8), (20, 2), (60, 4), (NEVER, 3), (NEVER, 30)]
)
MIN_GAP = 1e-3


class AutocorrelatedNoise:
    """Every choice of rate and memories, for the sorted times ``t`` [N] that usually lie ``step`` apart."""

    def __init__(self, t: np.ndarray, step: float) -> None:
        self.step = step
        self.times, self.starts, self.counts = np.unique(t, return_index=True, return_counts=True)
        gaps = np.r_[np.inf, np.maximum(np.diff(self.times) / step, MIN_GAP)]
        of_level, of_moves = np.minimum(MEMORIES, 5 * gaps[1:].sum()).T[..., None]
        self.memories = of_level.repeat(len(RATES))
        self.is_first_order = (MEMORIES[:, 1] == AT_ONCE).repeat(len(RATES))
        self.stationary_variances = (RATES / -np.expm1(-2 / of_level)).ravel()  # of a first-order level
        # A move, in units of its std, is (level - kept × the level before) / size. What it adds to the last is new.
        kept, size = np.exp(-gaps / of_level), np.sqrt(np.expm1(-2 * gaps / of_level) / np.expm1(-2 / of_level))
        carried, new = np.exp(-gaps / of_moves), np.sqrt(-np.expm1(-2 * gaps / of_moves))
        own = 1 / (size * new)  # what is new is own × level + first × the level before + second × the one before that
        first = -kept * own - carried / (np.roll(size, 1, axis=1) * new)
        second = carried * np.roll(kept / size, 1, axis=1) / new
        first, second, next_own = np.roll(first, -1, axis=1), np.roll(second, -2, axis=1), np.roll(own, -1, axis=1)
        diagonals = [
            own**2 + first**2 + second**2,
            first * next_own + second * np.roll(first, -1, axis=1),
            second * np.roll(own, -2, axis=1),
        ]
        bands = (np.stack(diagonals)[:, :, None] / RATES[:, None]).reshape(3, len(self.memories), -1)
        bands[0] += self.counts
        self.factors, _ = dpbtrf(bands.reshape(3, -1), lower=True)  # all choices as one matrix
        of_precision = (2 * np.log(own).sum(axis=1)[:, None] - len(gaps) * np.log(RATES)).ravel()
        self.log_determinants = 2 * np.log(self.factors[0]).reshape(-1, len(gaps)).sum(axis=1) - of_precision

    def likeliest(self, residuals: np.ndarray) -> int:
        """The choice under which these [N] are most likely, at any scale."""
        sums = np.add.reduceat(residuals, self.starts)
        levels, _ = dpbtrs(self.factors, np.tile(sums, len(self.memories)), lower=True)
        squares = np.maximum(residuals @ residuals - levels.reshape(-1, len(sums)) @ sums, 1e-12)
        return int(np.argmin(len(residuals) * np.log(squares) + self.log_determinants))

    def under_every_choice(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the columns X [N, F]: Xᵀ C⁻¹ X [choices, F, F], and their last levels [choices, F]."""
        sums = np.add.reduceat(columns, self.starts)
        levels = dpbtrs(self.factors, np.tile(sums, (len(self.memories), 1)), lower=True)[0].reshape(-1, *sums.shape)
        return columns.T @ columns - sums.T @ levels, levels[:, -1]

    @property
    def last_variances(self) -> np.ndarray:
        """Of the last level given all rows, under each choice."""
        return self.factors[0].reshape(len(self.memories), -1)[:, -1] ** -2

    def levels(self, choice: int, columns: np.ndarray) -> np.ndarray:
        """Of each column, at the distinct times: [N, F] -> [n, F]."""
        count = len(self.times)
        sums = columns if len(columns) == count else np.add.reduceat(columns, self.starts)
        return dpbtrs(self.factors[:, choice * count : (choice + 1) * count], sums, lower=True)[0]

    def innovations(self, choice: int, columns: np.ndarray) -> np.ndarray:
        """C⁻¹ times the columns [N, F], which is what their levels leave of them."""
        return columns - self.levels(choice, columns).repeat(self.counts, axis=0)

    def carried(self, choice: int, levels: np.ndarray, t: np.ndarray) -> np.ndarray:
        """From the distinct times to any others, through the nearest on either side: [n, F] -> [M, F]."""
        after, edges = np.searchsorted(self.times, t), np.r_[-np.inf, self.times, np.inf]
        since, until = np.stack([t - edges[after], edges[after + 1] - t]) / (self.step * self.memories[choice])
        whole = np.expm1(-2 * (since + until))
        of_earlier = np.exp(-since) * np.expm1(-2 * until) / whole
        of_later = np.exp(-until) * np.expm1(-2 * since) / whole
        return of_earlier[:, None] * levels[after - 1] + of_later[:, None] * levels[after % len(levels)]
