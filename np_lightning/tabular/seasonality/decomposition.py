"""Taking a series' seasons out of it before the model reads it, and putting them back into the prediction."""

from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from np_lightning.tables.description import TimeAxis
from np_lightning.tables.steps import MIN_TIMES, counts_in_steps, median_gap
from np_lightning.tabular.seasonality import search
from np_lightning.tabular.seasonality.fourier import of_calendar, of_period
from np_lightning.tabular.seasonality.regression import Fit, Regression

#: Seasons are fitted to at most this many rows: the latest half of them, and a sample of the earlier ones.
MAX_ROWS = 20_000
#: Seasons that multiply are fitted to log(y + offset). These are the offsets tried, as shares of the mean.
OFFSETS = (0.0, 0.2, 1.0)
#: A row does not shape the seasons if it lies this many times as far from the fit as nine in ten others do.
OUTLIER_RATIO, MAX_REFITS = 5.0, 2
CHUNK = 8192
SECONDS_A_DAY, ONE_DAY = 86_400, np.timedelta64(1, "D")


class Timeline(NamedTuple):
    """Puts time first among the inputs, on the wall clock and ``later`` by so many days."""

    time: TimeAxis
    later: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.c_[_on_the_wall(x[:, self.time.axis], self.time.zone) + self.later, np.delete(x, self.time.axis, 1)]


def _on_the_wall(t: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    if zone is None:
        return t
    times = pd.DatetimeIndex((t * SECONDS_A_DAY).astype("int64").astype("M8[s]"), tz="UTC")
    return t + (times.tz_convert(zone).tz_localize(None) - times.tz_localize(None)).to_numpy() / ONE_DAY


class Effect(NamedTuple):
    """At M targets, y = mean + stretch × the adjusted series' own error + loadings @ standard normal errors."""

    mean: np.ndarray  # [M]
    stretch: np.ndarray  # [M]
    loadings: np.ndarray  # [M, F]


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


class Seasonality:
    """The seasons of one output."""

    def __init__(self, timeline: Timeline, regression: Regression, scale: Scale, fit: Fit) -> None:
        self.timeline, self.seasons, self.offset = timeline, fit.seasons, scale.offset
        self.background, self.noise, self.choice = regression.background, regression.noise, fit.choice
        solution, size = fit.solution, regression.base.shape[1]
        self.weights = scale.spread * solution.weights[size:]
        self.centre = fit.columns[:, size:].mean(axis=0) @ self.weights
        self.root = scale.spread * np.sqrt(solution.noise) * solution.root[size:, size:]
        #: The waves took up some of the noise, which the model so never sees.
        self.widening = np.sqrt(len(scale.values) / (len(scale.values) - solution.freedom[size:].sum()))
        # An error in the waves does no harm as far as the model, following the trend and the level, makes up for it.
        precision = fit.gram[:size, :size] + np.diag(1 / solution.variances[:size])
        self.trends = np.linalg.solve(precision, fit.gram[:size, size:-1])
        self.levels = self.noise.levels(fit.choice, fit.columns[:, size:] - regression.base @ self.trends)

    def in_words(self) -> str:
        names = [season.name for season in sorted(self.seasons, key=lambda season: season.period)]
        periods = " and ".join(f"a {name}" if name.isalpha() else name for name in dict.fromkeys(names))
        return f"{'additive' if self.offset is None else 'multiplicative'}, with a period of {periods}"

    def removed(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        chunks = np.split(self.timeline(x)[:, 0], range(CHUNK, len(x), CHUNK))
        gain, shift = self._gain_and_shift(np.concatenate([self._fourier_terms(t) @ self.weights for t in chunks]))
        return (y - shift) / gain

    def effect(self, x: np.ndarray, adjusted_mean: np.ndarray) -> Effect:
        x = self.timeline(x)
        waves = self._fourier_terms(x[:, 0])
        gain, shift = self._gain_and_shift(waves @ self.weights)
        followed = self.background.columns(x) @ self.trends + self.noise.carried(self.choice, self.levels, x[:, 0])
        loadings = (waves - followed) @ self.root.T
        if self.offset is not None:
            loadings *= (gain * (adjusted_mean + self.offset))[:, None]
        return Effect(gain * adjusted_mean + shift, gain * self.widening, loadings)

    def _fourier_terms(self, t: np.ndarray) -> np.ndarray:
        return np.hstack([season.fourier_terms(t) for season in self.seasons])

    def _gain_and_shift(self, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.offset is None:
            return np.ones_like(total), total - self.centre
        gain = np.exp(total - self.centre)
        return gain, self.offset * (gain - 1)


def find_seasonality(x: np.ndarray, y: np.ndarray, time: TimeAxis) -> Seasonality | None:
    """In inputs [N, d] and one output [N]. None if it has no season."""
    if time.periods is None or len(t := np.unique(x[:, time.axis])) < (3 if time.periods else MIN_TIMES):
        return None
    step, later = median_gap(t), 0.0
    if time.holds_dates:
        if not (time.periods or search.long_enough(of_calendar(step), t)):
            return None
        if step > 0.9:  # whole days are read at noon, where daylight saving cannot change their date
            later = 0.5 - _on_the_wall(t[-1:], time.zone)[0] % 1
    elif not (time.periods or counts_in_steps(t)):
        return None
    return _decomposed(x, y, Timeline(time, later), step)


# The search solves many small systems. Beside other work, BLAS threads would spend their time waiting for each other.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def _decomposed(x: np.ndarray, y: np.ndarray, timeline: Timeline, step: float) -> Seasonality | None:
    x = timeline(x)
    rows = np.argsort(x[:, 0], kind="stable")
    if len(rows) > MAX_ROWS:
        earlier = np.random.default_rng(0).choice(len(rows) - MAX_ROWS // 2, MAX_ROWS // 2, replace=False)
        rows = np.r_[rows[np.sort(earlier)], rows[-MAX_ROWS // 2 :]]

    for refits_left in range(MAX_REFITS, -1, -1):
        if np.ptp(y[rows]) == 0 or len(np.unique(x[rows, 0])) < 3:
            return None
        regression = Regression(x[rows], step)
        scale, fit = _seasons_of(regression, y[rows], timeline.time)
        usual = ~_outliers(regression, scale.values, fit)
        if usual.all() or not refits_left:
            break
        rows = rows[usual]
    if not fit.seasons:
        return None

    for season in fit.seasons:
        larger, gain = regression.extended(scale.values, fit, [season.drift(regression.t[0], regression.t[-1])])
        if gain > 0:
            fit = larger
    return Seasonality(timeline, regression, scale, fit)


def _outliers(regression: Regression, y: np.ndarray, fit: Fit) -> np.ndarray:
    """The furthest go first, since the others may prove to be a season that they hid. A season's own peaks may vary."""
    distance, size = np.abs(regression.innovations(y, fit)[1]), regression.base.shape[1]
    of_seasons = np.abs(fit.columns[:, size:] @ fit.solution.weights[size:])
    return distance > np.maximum(of_seasons, max(OUTLIER_RATIO * np.quantile(distance, 0.9), distance.max() / 3))


def _seasons_of(regression: Regression, y: np.ndarray, time: TimeAxis) -> tuple[Scale, Fit]:
    """They are looked for on the better of the two furthest scales, and then choose among all."""

    def likeliest(fits: list[tuple[Scale, Fit]]) -> tuple[Scale, Fit]:
        return max(fits, key=lambda each: each[0].log_slope + each[1].solution.evidence)

    scales, step = [Scale.of(y)], regression.noise.step
    # Over a narrow range a logarithm is straight, and where most values are zero it would understate the mean.
    if 0 <= y.min() < 0.999 * y.max() and np.median(y) > 0:
        scales += [Scale.of(y, share * y.mean()) for share in OFFSETS if y.min() + share * y.mean() > 0]
    scale, fit = likeliest([(each, regression.without_seasons(each.values)) for each in scales[:2]])
    if time.periods:
        fit, _ = regression.extended(scale.values, fit, [of_period(period, step) for period in time.periods])
    if time.holds_dates:
        fit = search.among(of_calendar(step), regression, scale.values, fit)
    elif not time.periods:
        fit = search.of_whole_steps(regression, scale.values, fit)
    if not fit.seasons:
        return scale, fit
    return likeliest([(each, fit if each is scale else regression.refitted(each.values, fit)) for each in scales])
