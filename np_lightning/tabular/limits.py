"""The values that an output can take, and predictions that keep to them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

#: So many values at the very end of an output's range are a pile.
PILE = 2
WHOLES = (1, 100)
#: A tail beyond this many stds holds nothing.
FAR, BISECTIONS = 8, 40


class Limits(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    counts: bool = False  # whether it takes whole numbers alone
    rows: int = 1  # that it was observed in

    @classmethod
    def stated(cls, y: np.ndarray, low: float, high: float) -> "Limits":
        """For the observed values y [N]."""
        return cls(low, high, bool(np.isfinite([low, high]).any() and (np.floor(y) == y).all()), len(y))

    @classmethod
    def found(cls, y: np.ndarray) -> "Limits":
        """Values that pile up at 0 are amounts, and those that pile up at 1 or 100 are shares."""
        if len(y) == 0 or y.min() < 0:
            return cls()
        if y.min() < y.max() and y.max() in WHOLES:
            is_yes_or_no = np.isin(y, (0, 1)).all() and len(y) > PILE
            if is_yes_or_no or (y == y.max()).sum() >= PILE:
                return cls.stated(y, 0, y.max())
        return cls.stated(y, 0, math.inf) if (y == 0).sum() >= PILE else cls()

    @property
    def bind(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    @property
    def has_two_values(self) -> bool:
        return self.counts and self.high - self.low == 1 and self.low % 1 == 0

    def kept(self, parts: np.ndarray, shares: Sequence[float]) -> np.ndarray:
        """A mean, a std and the quantiles of ``shares``, [2 + shares, M], inside the limits.

        Cutting the distribution's tail off would move its mean, which the model has right. So the mean stays.
        """
        if not self.bind:
            return parts
        mean = self._mean(*parts[:2])
        with np.errstate(invalid="ignore"):
            widest = np.sqrt((mean - self.low) * (self.high - mean))  # of any distribution with that mean
        if self.has_two_values:
            quantiles = [self.low + np.heaviside(share - (self.high - mean), 0) for share in shares]
            return np.stack([mean, widest, *quantiles])
        return np.stack([mean, np.fmin(parts[1], widest), *self._allowed(parts[2:])])

    def kept_draws(self, draws: np.ndarray, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        """Gaussian draws [count, M] of that mean and std, shifted so that their mean holds once they are clipped."""
        if not self.bind:
            return draws
        wanted = self._mean(mean, std)
        if self.has_two_values:
            return self.low + ((draws - mean) / std > ndtri(self.high - wanted))
        centre, reach = wanted, FAR * std
        for _ in range(BISECTIONS):
            clipped = centre + std * (_beyond((centre - self.low) / std) - _beyond((self.high - centre) / std))
            reach = reach / 2
            centre = centre + reach * np.sign(wanted - clipped)
        return self._allowed(draws - mean + centre)

    def _mean(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        """No estimate is surer than std / √rows. Within that of a limit, the true mean probably lies further in."""
        mean, error = mean.clip(self.low, self.high), np.maximum(std / math.sqrt(self.rows), 1e-300)
        with np.errstate(over="ignore"):
            push = _beyond((mean - self.low) / error) - _beyond((self.high - mean) / error)
        return mean + error * push

    def _allowed(self, values: np.ndarray) -> np.ndarray:
        return (values.round() if self.counts else values).clip(self.low, self.high) + 0.0  # which is never -0


def _beyond(z: np.ndarray) -> np.ndarray:
    """E max(0, ε - z), for a standard normal ε."""
    z = np.minimum(z, 5 * FAR)
    return np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z)
