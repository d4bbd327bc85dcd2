"""Choosing and calibrating by values that are hidden as the real gaps are."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, stdtrit

#: So many values are hidden, but no more than that share, by up to so many copies of the gaps.
WANTED, MAX_SHARE, MAX_COPIES = 1000, 0.15, 100
#: The log odds of the autoregression against the model, where both give the same std.
ODDS = (np.inf, 4.0, 2.0, 1.0, 0.0, -2.0)
#: The standard errors by which a blend must beat the model, and the share by which it must beat a simpler blend.
MIN_LEAD, MIN_GAIN = 2.0, 0.01
#: With fewer errors than this, their quantiles are a Student-t's.
MIN_FOR_QUANTILES = 100


def hidden_like(is_gap: np.ndarray) -> np.ndarray:
    """[T, S]: the gaps, moved to other times. Outages stay outages, and a time with no value at all stays one."""
    rng, is_hidden, most = np.random.default_rng(0), np.zeros_like(is_gap), MAX_SHARE * (~is_gap).sum()
    for shift in rng.permutation(np.arange(1, len(is_gap)))[:MAX_COPIES]:
        if is_hidden.sum() >= min(WANTED, most / 1.5):
            break
        is_hidden |= np.roll(is_gap, shift, axis=0) & ~is_gap
    order = rng.permutation(is_gap.shape[1])
    is_hidden[:, order[1:][np.cumsum(is_hidden.sum(axis=0)[order])[:-1] > most]] = False
    return is_hidden


class Gaussians(NamedTuple):
    mean: np.ndarray
    std: np.ndarray

    def at(self, *where: np.ndarray | int | slice) -> "Gaussians":
        return Gaussians(self.mean[where], self.std[where])

    def crps(self, truth: np.ndarray) -> np.ndarray:
        """The continuous ranked probability score, which counts a needless width as well as an error."""
        z = ((truth - self.mean) / self.std.clip(1e-150)).clip(-1e100, 1e100)
        return self.std * (z * (2 * ndtr(z) - 1) + np.sqrt(2 / np.pi) * np.exp(-z * z / 2) - 1 / np.sqrt(np.pi))


def share_of(ours: Gaussians, models: Gaussians, odds: float) -> np.ndarray:
    """That the autoregression has in a blend. The surer of the two has more, and where the model has no answer, all."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(expit(odds + 2 * np.log(models.std / ours.std)), nan=1)


def blended(ours: Gaussians, models: Gaussians, odds: float) -> Gaussians:
    """Their errors are much alike, so the stds blend as the means do."""
    share = share_of(ours, models, odds)
    return Gaussians(*(share * a + (1 - share) * np.nan_to_num(b) for a, b in zip(ours, models, strict=True)))


def best_odds(ours: Gaussians, models: Gaussians, truth: np.ndarray) -> float:
    """Minus infinity, unless some blend is clearly better than the model."""
    losses = np.array([blended(ours, models, odds).crps(truth) for odds in ODDS])
    best = int(np.argmax(losses.sum(axis=1) <= (1 + MIN_GAIN) * losses.sum(axis=1).min()))
    leads = (models.crps(truth) - losses[best])[~np.isnan(models.mean)]
    return ODDS[best] if len(leads) > 1 and leads.mean() > MIN_LEAD * leads.std() / np.sqrt(len(leads) - 1) else -np.inf


def calibrated(found: Gaussians, errors: np.ndarray, shares: tuple[float, ...]) -> list[np.ndarray]:
    """The std and the quantiles, by the hidden values' ``errors`` in units of their own stds."""
    scale, reach = np.sqrt(np.square(errors).mean()), np.abs(2 * np.array(shares) - 1)
    many = len(errors) >= MIN_FOR_QUANTILES
    widths = np.quantile(np.abs(errors), reach) if many else scale * stdtrit(len(errors), (1 + reach) / 2)
    return [scale * found.std, *(found.mean + each * found.std for each in np.sign(np.array(shares) - 0.5) * widths)]
