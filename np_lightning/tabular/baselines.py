"""What a user would do without the model. Each gives a mean, a std and an interval's ends, [4, M], for one output."""

import numpy as np
from scipy.special import ndtri, stdtrit

from np_lightning.tables.description import TimeAxis
from np_lightning.tables.steps import median_gap
from np_lightning.timeseries.decomposition import decompose
from np_lightning.timeseries.fourier import DAY, WEEK, YEAR

#: 52 weeks keep the weekday, and a year of 365.25 days the date.
OF_THE_CALENDAR = (DAY, WEEK, 52 * WEEK, YEAR)


def least_squares(xc: np.ndarray, y: np.ndarray, xt: np.ndarray, upper_share: float) -> np.ndarray:
    """With the textbook interval for a new observation. With no inputs it is the mean."""
    centre, spread = xc.mean(axis=0), np.where(np.ptp(xc, axis=0) > 0, xc.std(axis=0), np.inf)
    known, asked = (np.c_[np.ones(len(x)), (x - centre) / spread] for x in (xc, xt))
    inverse = np.linalg.pinv(known, rcond=1e-9)
    weights, freedom = inverse @ y, max(1, len(y) - round(np.sum(inverse.T * known)))
    leverage = np.sum((asked @ (inverse @ inverse.T)) * asked, axis=1)
    std = np.sqrt(np.sum(np.square(y - known @ weights)) / freedom * (1 + leverage))
    mean, half = asked @ weights, stdtrit(freedom, upper_share) * std
    return np.stack([mean, std, mean - half, mean + half])


def copied(t: np.ndarray, y: np.ndarray, later: np.ndarray, upper_share: float, period: float = 0) -> np.ndarray:
    """The last ``period`` over again, or with none the last value. Errors add up as a random walk's steps do."""
    times, group = np.unique(t, return_inverse=True)
    values = np.bincount(group, y) / np.bincount(group)
    step = median_gap(times) if len(times) > 1 else np.inf

    def nearest(wanted: np.ndarray) -> np.ndarray:
        return values[np.searchsorted((times[1:] + times[:-1]) / 2, wanted)]

    if period:
        repeats = np.ceil((later - times[-1] - step / 2) / period).clip(min=1)
        mean, errors = nearest(later - repeats * period), (y - nearest(t - period))[t - period > times[0] - step / 2]
    else:
        repeats = (later - times[-1]) / step
        mean, errors = np.full(len(later), values[-1]), (y - values[group - 1])[group > 0]
    std = np.sqrt(repeats * np.sum(errors**2) / max(1, len(errors)))
    half = ndtri(upper_share) * std
    return np.stack([mean, std, mean - half, mean + half])


def periods_to_copy(t: np.ndarray, y: np.ndarray, time: TimeAxis) -> list[float]:
    """Those of the calendar, those given, or else those found, that last two steps and fit in the series."""
    if np.ptp(t) == 0:
        return []
    periods = list(time.periods or ())
    if time.holds_dates:
        periods += OF_THE_CALENDAR
    elif not periods and (found := decompose(t[:, None], y, time._replace(axis=0))):
        periods = [season.period for season in found.seasons]
    return [period for period in periods if 1.9 * median_gap(t) < period < np.ptp(t)]
