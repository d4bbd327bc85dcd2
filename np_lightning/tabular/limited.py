"""A distribution that keeps to the limits of its outputs."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from np_lightning.distributions.base import bisect
from np_lightning.tables.limits import Limits
from np_lightning.tabular.predictive import Predictive, Wrapped, outer

#: A tail beyond this many stds holds nothing.
FAR = 40
#: A Gaussian this many times as wide as its clipped values lies nearly all beyond the limits.
WIDEST = 1000


class Limited(Wrapped):
    """Cutting the tail off ``base`` would move its mean and std, which the model has right. So those stay."""

    def __init__(self, base: Predictive, limits: Mapping[int, Limits]) -> None:
        super().__init__(base)
        self.limits = limits
        for output, own in limits.items():
            std = _std_inside(own, base.mean[:, output], base.stddev[:, output])
            self.mean[:, output] = mean = _mean_inside(own, base.mean[:, output], std)
            with np.errstate(invalid="ignore"):  # The widest and the narrowest of any distribution with that mean:
                widest = np.sqrt((mean - own.low) * (own.high - mean))
            narrowest = np.sqrt(mean % 1 * (1 - mean % 1)) if own.counts else 0
            self.stddev[:, output] = np.fmin(np.maximum(std, narrowest), widest)

    def icdf(self, share: float) -> np.ndarray:
        quantile = super().icdf(share)
        for output, own in self.limits.items():
            if own.has_two_values:
                quantile[:, output] = own.low + np.heaviside(share - (own.high - self.mean[:, output]), 0)
            else:
                values = quantile[:, output].round() if own.counts else quantile[:, output]
                quantile[:, output] = values.clip(own.low, own.high) + 0.0  # which is never -0
        return quantile

    def sample(self, count: int, rows: np.ndarray) -> np.ndarray:
        """The base's draws, moved and widened so that they have the mean and the std once they are clipped."""
        draws = self.base.sample(count, rows)
        for output, own in self.limits.items():
            errors = (draws[..., output] - self.base.mean[rows, output]) / self.base.stddev[rows, output]
            centre, width = _before_clipping(own, self.mean[rows, output], self.stddev[rows, output])
            values = (centre + width * errors).clip(own.low, own.high)
            if own.counts:  # rounding up or down by chance keeps the mean
                values = np.floor(values + torch.rand(values.shape, dtype=torch.float64).numpy()).clip(
                    own.low, own.high
                )
            draws[..., output] = values
        return draws

    def covariance(self, blocks: np.ndarray, noise: bool = True) -> np.ndarray:
        return self.base.covariance(blocks, noise) * outer((self.stddev / self.base.stddev).T[:, blocks])


def _std_inside(limits: Limits, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """A prediction that lies beyond a limit loses the share of its spread that clipping takes from it there."""
    plain, std = limits._replace(counts=False), np.maximum(std, 1e-150)
    beyond, at_limit = (_clipped_moments(plain, each, std)[1] for each in (mean, mean.clip(limits.low, limits.high)))
    return std * np.sqrt((beyond / at_limit.clip(1e-300)).clip(0, 1))


def _mean_inside(limits: Limits, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """N rows cannot show that leaving a limit is rarer than about one in N.

    One such row gives a mean of std / √N. Of yes or no, Jeffreys' prior gives at least 1 / (2 N + 2) to each.
    """
    margin = np.maximum(std / math.sqrt(limits.rows), limits.has_two_values / (2 * limits.rows + 2))
    margin = np.minimum(margin, (limits.high - limits.low) / 2)
    return mean.clip(limits.low + margin, limits.high - margin)


def _clipped_moments(limits: Limits, centre: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of a Gaussian that is clipped to the limits, and of counts also rounded."""
    with np.errstate(over="ignore", invalid="ignore"):
        a, b = (((end - centre) / width).clip(-FAR, FAR) for end in (limits.low, limits.high))
        at_a, at_b = (np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi) for z in (a, b))
        below, above = ndtr(a), ndtr(-b)
        first = a * below + b * above + at_a - at_b
        second = a * a * below + b * b * above + (1 - below - above) + a * at_a - b * at_b
        variance = width**2 * (second - first**2) + limits.counts * (1 - below - above) / 6
    return (centre + width * first).clip(limits.low, limits.high), variance


def _before_clipping(limits: Limits, mean: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the width of the Gaussian that has this mean and std afterwards."""
    std = np.maximum(std, 1e-150)

    def centre_for(width: np.ndarray) -> np.ndarray:
        def mean_at(centre: Tensor) -> Tensor:
            return torch.from_numpy(_clipped_moments(limits, centre.numpy(), width)[0])

        return bisect(mean_at, *map(torch.from_numpy, (mean, mean - 8 * width, mean + 8 * width))).numpy()

    def variance_at(log_width: Tensor) -> Tensor:
        width = log_width.exp().numpy()
        return torch.from_numpy(_clipped_moments(limits, centre_for(width), width)[1])

    ends = np.log(std / WIDEST), np.log(std * WIDEST)
    width = bisect(variance_at, *map(torch.from_numpy, (std**2, *ends))).exp().numpy()
    return centre_for(width), width
