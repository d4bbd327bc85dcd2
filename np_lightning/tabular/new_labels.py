"""A label that the context never has is predicted as any one of those that it has."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr


def mixture_of(parts: np.ndarray, rows: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """From a mean, a std and quantiles [2 + shares, K, dy] to one of each for each of the sorted ``rows`` [K].

    A quantile is that of a mixture of Gaussians, found by bisection between the parts' own.
    """
    _, starts, group, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)

    def average(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts) / counts[:, None]

    means, stds, *quantiles = parts
    mean = average(means)
    found = [mean, np.sqrt(average(stds**2 + (means - mean[group]) ** 2))]
    for share, own in zip(shares, quantiles, strict=True):
        low, high = np.minimum.reduceat(own, starts), np.maximum.reduceat(own, starts)
        for _ in range(30):
            middle = (low + high) / 2
            is_below = average(ndtr((middle[group] - means) / stds.clip(1e-300))) < share
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        found.append(np.where((own % 1 == 0).all(axis=0), middle.round(), middle))  # counts stay whole
    return np.stack(found)
