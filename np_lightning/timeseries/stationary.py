"""The explanation that a series returns to one level: a constant, an Ornstein-Uhlenbeck process and white noise."""

import numpy as np

from np_lightning.tables.steps import median_gap
from np_lightning.timeseries.autocorrelation import AutocorrelatedNoise

#: It takes so many rows to tell, and the latest so many are read.
MIN_ROWS, MAX_ROWS = 30, 2000
#: A memory is short if the series lasts so many of them.
MIN_MEMORIES = 10
#: Anything with less of the posterior is dropped.
NEGLIGIBLE = 0.01


class Stationary:
    """A Bayesian average over the short memories. Its ``chance`` is against long ones, smooth ones and a trend.

    With ρ = exp(-time ahead / memory), a forecast is constant + ρ × the last level. Its arrays start with the choices.
    """

    def __init__(self, t: np.ndarray, y: np.ndarray) -> None:
        rows = np.argsort(t, kind="stable")[-MAX_ROWS:]
        t, y, count = t[rows], y[rows], len(rows)
        self.end, centre, spread = t[-1], y.mean(), np.ptp(y)
        noise = AutocorrelatedNoise(t, median_gap(t))
        columns = np.c_[np.ones(count), (t - t.mean()) / np.ptp(t), (y - centre) / spread]
        grams, last_levels = noise.under_every_choice(columns)
        known = grams[:, 0, 0]  # how well the constant is, in rows
        left = grams[:, 1:, 1:] - grams[:, 1:, :1] * grams[:, :1, 1:] / known[:, None, None]
        squares = np.stack([left[:, 1, 1], left[:, 1, 1] - left[:, 0, 1] ** 2 / left[:, 0, 0]]).clip(1e-300)
        evidence = -((count - 1) * np.log(squares) + noise.log_determinants + np.log(known)) / 2
        evidence[1] -= np.log(count) / 2  # the price of a trend
        is_short = noise.is_first_order & (MIN_MEMORIES * noise.memories * noise.step <= np.ptp(t))
        is_own = np.stack([is_short, np.zeros_like(is_short)])
        posterior = np.exp(evidence - evidence.max()) / np.where(is_own, is_own.sum(), (~is_own).sum())
        self.chance = posterior[is_own].sum() / posterior.sum()

        kept = is_short & (posterior[0] >= NEGLIGIBLE * posterior[0, is_short].max(initial=0))
        self.weights = (posterior[0, kept] + 1e-300) / (posterior[0, kept] + 1e-300).sum()
        constant = grams[kept, 0, 2] / known[kept]
        self.constant, self.known, self.of_constant = centre + spread * constant, known[kept], last_levels[kept, 0]
        self.level = spread * (last_levels[kept, 2] - constant * self.of_constant)
        self.noise = spread**2 * squares[0, kept] / (count - 3)
        self.memory, self.variance = noise.step * noise.memories[kept], noise.stationary_variances[kept]
        self.last_variance = noise.last_variances[kept]

    @classmethod
    def of(cls, t: np.ndarray, y: np.ndarray) -> "Stationary | None":
        if len(np.unique(t)) < MIN_ROWS or not 1e-100 < np.ptp(y[np.argsort(t)[-MAX_ROWS:]]) < 1e100:
            return None
        return found if (found := cls(t, y)).chance > NEGLIGIBLE else None

    def moments(self, t: np.ndarray, noise: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """At blocks of times [K, q] beyond the end: the mean [K, q] and the covariance [K, q, q]."""
        kept = np.exp(-np.multiply.outer(1 / self.memory, (t - self.end).clip(0)))
        means = self.constant[:, None, None] + self.level[:, None, None] * kept
        mean, apart = np.tensordot(self.weights, means, 1), np.abs(t[:, :, None] - t[:, None])
        covariance = np.zeros_like(apart)
        for choice, (weight, rho, own) in enumerate(zip(self.weights, kept, means, strict=True)):
            part = self.variance[choice] * np.exp(-apart / self.memory[choice]) + noise * np.eye(t.shape[1])
            part += (self.last_variance[choice] - self.variance[choice]) * _outer(rho)
            part += _outer(1 - rho * self.of_constant[choice]) / self.known[choice]
            covariance += weight * (self.noise[choice] * part + _outer(own - mean))
        return mean, covariance


def _outer(values: np.ndarray) -> np.ndarray:
    return values[..., :, None] * values[..., None, :]
