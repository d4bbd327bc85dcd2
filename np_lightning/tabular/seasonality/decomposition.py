"""Taking a series' cycles out of it before the model reads it, and putting them back into the prediction."""

from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from np_lightning.tabular.seasonality import search
from np_lightning.tabular.seasonality.fourier import of_calendar, of_period
from np_lightning.tabular.seasonality.regression import Fit, Regression

#: Two years of quarters. Without dates it takes more values to tell a series from a table.
MIN_TIMES, MIN_NUMBERS = 8, 12
#: Cycles are fitted to at most this many rows: the latest half of them, and a sample of the earlier ones.
MAX_ROWS = 20_000
#: Cycles that multiply are fitted to log(y + offset). These are the offsets tried, as shares of the mean.
OFFSETS = (0.0, 0.2, 1.0)
#: A row does not shape the cycles if it lies this many times as far from the fit as nine in ten others do.
EXTREME, MAX_REFITS = 5.0, 2
CHUNK = 8192
SECONDS_A_DAY, ONE_DAY = 86_400, np.timedelta64(1, "D")


class Clock(NamedTuple):
    """How time runs in a table's inputs."""

    dates: int | None = None  # the input that holds dates, as days since 1970 in UTC
    zone: tzinfo | None = None  # whose wall clock they follow
    periods: tuple[float, ...] | None = ()  # given, along the dates or else the first input. None means no cycles

    def local(self, t: np.ndarray) -> np.ndarray:
        if self.zone is None:
            return t
        times = pd.DatetimeIndex((t * SECONDS_A_DAY).astype("int64").astype("M8[s]"), tz="UTC")
        return t + (times.tz_convert(self.zone).tz_localize(None) - times.tz_localize(None)).to_numpy() / ONE_DAY


NO_CYCLES = Clock(periods=None)


class Timeline(NamedTuple):
    """Puts time first among the inputs, on the wall clock and ``later`` by so many days."""

    axis: int
    clock: Clock
    later: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.c_[self.clock.local(x[:, self.axis]) + self.later, np.delete(x, self.axis, axis=1)]


class Effect(NamedTuple):
    """At M targets, y = mean + stretch × the adjusted series' own error + loadings @ standard normal errors."""

    mean: np.ndarray  # [M]
    stretch: np.ndarray  # [M]
    loadings: np.ndarray  # [M, F]


class Scale(NamedTuple):
    """The standardised outputs, or those of log(y + offset), to which cycles add."""

    offset: float | None
    spread: float
    values: np.ndarray
    log_slope: float  # summed over the rows, which makes the evidence of two scales comparable

    @classmethod
    def of(cls, y: np.ndarray, offset: float | None = None) -> "Scale":
        bent = y if offset is None else np.log(y + offset)
        unit = (bent - bent.min()) / np.ptp(bent)  # whose squares cannot overflow
        spread = unit.std() * np.ptp(bent)
        log_slope = -len(y) * np.log(spread) - (0 if offset is None else bent.sum())
        return cls(offset, spread, (unit - unit.mean()) / unit.std(), log_slope)


class Seasons:
    """The cycles of one output."""

    def __init__(self, timeline: Timeline, regression: Regression, scale: Scale, fit: Fit) -> None:
        self.timeline, self.cycles, self.offset = timeline, fit.cycles, scale.offset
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

    def removed(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        chunks = np.split(self.timeline(x)[:, 0], range(CHUNK, len(x), CHUNK))
        gain, shift = self._gain_and_shift(np.concatenate([self._waves(t) @ self.weights for t in chunks]))
        return (y - shift) / gain

    def effect(self, x: np.ndarray, adjusted_mean: np.ndarray) -> Effect:
        x = self.timeline(x)
        waves = self._waves(x[:, 0])
        gain, shift = self._gain_and_shift(waves @ self.weights)
        followed = self.background.columns(x) @ self.trends + self.noise.carried(self.choice, self.levels, x[:, 0])
        loadings = (waves - followed) @ self.root.T
        if self.offset is not None:
            loadings *= (gain * (adjusted_mean + self.offset))[:, None]
        return Effect(gain * adjusted_mean + shift, gain * self.widening, loadings)

    def restored(self, x: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """The mean, std and quantiles [2 + shares, M] of the adjusted series, as those of the series itself."""
        restored = []
        for start in range(0, len(x), CHUNK):
            mean, std, *quantiles = parts[:, start : start + CHUNK]
            effect = self.effect(x[start : start + CHUNK], mean)
            wider = np.hypot(effect.stretch * std, np.hypot.reduce(effect.loadings, axis=1))
            restored.append([effect.mean, wider, *(effect.mean + (each - mean) / std * wider for each in quantiles)])
        return np.concatenate(restored, axis=1)

    def _waves(self, t: np.ndarray) -> np.ndarray:
        return np.hstack([cycle.waves(t) for cycle in self.cycles])

    def _gain_and_shift(self, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.offset is None:
            return np.ones_like(total), total - self.centre
        gain = np.exp(total - self.centre)
        return gain, self.offset * (gain - 1)


# The search solves many small systems. Beside other work, BLAS threads would spend their time waiting for each other.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def find_seasons(x: np.ndarray, y: np.ndarray, clock: Clock) -> Seasons | None:
    """In inputs [N, d] and one output [N]. None if it has no cycle."""
    if clock.periods is None or (axis := _time_axis(x, clock)) is None:
        return None
    step, later = usual_step(x[:, axis]), 0.0
    if clock.dates is not None:
        if not (clock.periods or of_calendar(step)):
            return None
        if step > 0.9:  # whole days are read at noon, where daylight saving cannot change their date
            later = 0.5 - clock.local(x[:, axis].max(keepdims=True))[0] % 1
    timeline = Timeline(axis, clock, later)
    x = timeline(x)
    rows = np.argsort(x[:, 0], kind="stable")
    if len(rows) > MAX_ROWS:
        earlier = np.random.default_rng(0).choice(len(rows) - MAX_ROWS // 2, MAX_ROWS // 2, replace=False)
        rows = np.r_[rows[np.sort(earlier)], rows[-MAX_ROWS // 2 :]]

    for refits_left in range(MAX_REFITS, -1, -1):
        if np.ptp(y[rows]) == 0 or len(np.unique(x[rows, 0])) < 3:
            return None
        regression = Regression(x[rows], step)
        scale, fit = _cycles_of(regression, y[rows], clock)
        usual = ~_extremes(regression, scale.values, fit)
        if usual.all() or not refits_left:
            break
        rows = rows[usual]
    if not fit.cycles:
        return None

    for cycle in fit.cycles:
        larger, gain = regression.extended(scale.values, fit, [cycle.drift(regression.t[0], regression.t[-1])])
        if gain > 0:
            fit = larger
    return Seasons(timeline, regression, scale, fit)


def usual_step(t: np.ndarray) -> float:
    gaps = np.diff(np.unique(t))
    return float(np.sort(gaps)[(len(gaps) - 1) // 2])


def _time_axis(x: np.ndarray, clock: Clock) -> int | None:
    """Without dates, it is the input with the most values among those that count in even steps."""
    if clock.dates is not None or clock.periods:
        axis = clock.dates or 0
        return axis if len(np.unique(x[:, axis])) >= (3 if clock.periods else MIN_TIMES) else None
    counts = {}
    for axis, column in enumerate(x.T):
        if len(values := np.unique(column)) >= MIN_NUMBERS:
            steps = np.diff(values) / usual_step(values)
            if np.abs(steps - steps.round()).max() < 0.1:
                counts[axis] = len(values)
    return max(counts, key=lambda axis: counts[axis], default=None)


def _extremes(regression: Regression, y: np.ndarray, fit: Fit) -> np.ndarray:
    """The furthest go first, since the others may prove to be a cycle that they hid. A cycle's own peaks may vary."""
    distance, size = np.abs(regression.surprises(y, fit)[1]), regression.base.shape[1]
    of_cycles = np.abs(fit.columns[:, size:] @ fit.solution.weights[size:])
    return distance > np.maximum(of_cycles, max(EXTREME * np.quantile(distance, 0.9), distance.max() / 3))


def _cycles_of(regression: Regression, y: np.ndarray, clock: Clock) -> tuple[Scale, Fit]:
    """They are looked for on the better of the two furthest scales, and then choose among all."""

    def likeliest(fits: list[tuple[Scale, Fit]]) -> tuple[Scale, Fit]:
        return max(fits, key=lambda each: each[0].log_slope + each[1].solution.evidence)

    scales, step = [Scale.of(y)], regression.noise.step
    # Over a narrow range a logarithm is straight, and where most values are zero it would understate the mean.
    if 0 <= y.min() < 0.999 * y.max() and np.median(y) > 0:
        scales += [Scale.of(y, share * y.mean()) for share in OFFSETS if y.min() + share * y.mean() > 0]
    scale, fit = likeliest([(each, regression.without_cycles(each.values)) for each in scales[:2]])
    if clock.periods:
        fit, _ = regression.extended(scale.values, fit, [of_period(period, step) for period in clock.periods])
    if clock.dates is not None:
        fit = search.among(of_calendar(step), regression, scale.values, fit)
    elif not clock.periods:
        fit = search.of_whole_steps(regression, scale.values, fit)
    if not fit.cycles:
        return scale, fit
    return likeliest([(each, fit if each is scale else regression.refitted(each.values, fit)) for each in scales])
