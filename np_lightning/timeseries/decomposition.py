"""Taking a series' seasons, special days and level shifts out before the model reads it, and putting them back."""

from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from threadpoolctl import ThreadpoolController

from np_lightning.tables.description import TimeAxis
from np_lightning.tables.steps import MIN_TIMES, counts_in_steps, median_gap
from np_lightning.timeseries import search
from np_lightning.timeseries.events import Event, holiday_effects
from np_lightning.timeseries.fourier import Season, of_period
from np_lightning.timeseries.jumps import LevelShift, NoiseByLevel, jumps_in
from np_lightning.timeseries.regression import Fit, Regression, Term
from np_lightning.timeseries.scales import Scale, offsets_for
from np_lightning.timeseries.screening import is_plain

#: Seasons are fitted to at most this many rows: the latest half of them, and a sample of the earlier ones.
MAX_ROWS = 20_000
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
    """At M targets, y = mean + stretch × the adjusted series' own error + loadings @ standard normal errors.

    Where it is open whether the level has shifted, y also gains jump × (1 - chance) with that chance, and else loses.
    """

    mean: np.ndarray  # [M]
    chance: np.ndarray  # [M]
    jump: np.ndarray  # [M]
    stretch: np.ndarray  # [M]
    loadings: np.ndarray  # [M, F]


class _Found(NamedTuple):
    regression: Regression
    y: np.ndarray  # at the regression's rows
    scale: Scale
    fit: Fit
    scale_chances: dict[float | None, float]  # by each scale's offset


class Decomposition:
    """Of one output."""

    def __init__(self, timeline: Timeline, found: _Found) -> None:
        regression, scale, fit = found.regression, found.scale, found.fit
        self.timeline, self.terms, self.offset = timeline, fit.terms, scale.offset
        self.seasons = [term for term in fit.terms if isinstance(term, Season)]
        self.events = [term for term in fit.terms if isinstance(term, Event)]
        self.shifts = [term for term in fit.terms if isinstance(term, LevelShift)]
        self.noise_by_level = NoiseByLevel.of(regression.t, found.y, self.shifts, found.scale_chances)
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
        gain, shift = self._gain_and_shift(np.concatenate([self._columns(t) @ self.weights for t in chunks]))
        return (y - shift) / gain

    def effect(self, x: np.ndarray, adjusted_mean: np.ndarray) -> Effect:
        x = self.timeline(x)
        columns, shifts = self._columns(x[:, 0]), len(self.shifts)  # whose columns come first
        chances = columns[:, :shifts]
        total, chance = columns[:, shifts:] @ self.weights[shifts:], (chances % 1).max(axis=1, initial=0)
        levels = np.stack([np.floor(chances), np.ceil(chances)]) @ self.weights[:shifts]
        gains, offsets = self._gain_and_shift(total + levels)
        (old, new), gain = gains * adjusted_mean + offsets, gains.max(axis=0)
        followed = self.background.columns(x) @ self.trends + self.noise.carried(self.choice, self.levels, x[:, 0])
        loadings = (columns - followed) @ self.root.T
        if self.offset is not None:
            loadings *= (gain * (adjusted_mean + self.offset))[:, None]
        stretch = gain * self.widening * self.noise_by_level.factor(x[:, 0])
        return Effect(old + chance * (new - old), chance, new - old, stretch, loadings)

    def _columns(self, t: np.ndarray) -> np.ndarray:
        return np.hstack([term.columns(t) for term in self.terms])

    def _gain_and_shift(self, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.offset is None:
            return np.ones_like(total), total - self.centre
        gain = np.exp(total - self.centre)
        return gain, self.offset * (gain - 1)


def decompose(x: np.ndarray, y: np.ndarray, time: TimeAxis) -> Decomposition | None:
    """Of inputs [N, d] and one output [N]. None if there is nothing to take out."""
    if time.periods is None or len(t := np.unique(x[:, time.axis])) < (3 if time.periods else MIN_TIMES):
        return None
    step, later = median_gap(t), 0.0
    if time.holds_dates and step > 0.9:  # whole days are read at noon, where daylight saving cannot change their date
        later = 0.5 - _on_the_wall(t[-1:], time.zone)[0] % 1
    elif not (time.holds_dates or time.periods):
        is_bare = x.shape == (len(t), 1)  # one row for each time, and no other input
        if not counts_in_steps(t) or (is_bare and is_plain(t, y[x[:, 0].argsort()], step)):
            return None
    return _decomposed(x, y, Timeline(time, later), step)


# The search solves many small systems. Beside other work, BLAS threads would spend their time waiting for each other.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def _decomposed(x: np.ndarray, y: np.ndarray, timeline: Timeline, step: float) -> Decomposition | None:
    x, time = timeline(x), timeline.time
    rows = np.argsort(x[:, 0], kind="stable")
    if len(rows) > MAX_ROWS:
        earlier = np.random.default_rng(0).choice(len(rows) - MAX_ROWS // 2, MAX_ROWS // 2, replace=False)
        rows = np.r_[rows[np.sort(earlier)], rows[-MAX_ROWS // 2 :]]
    found = _without_outliers(x, y, rows, step, time, [])
    if found and (shifts := _level_shifts(x, y, rows, found)):
        found = _without_outliers(x, y, rows, step, time, shifts) or found
    if not found or not found.fit.terms:
        return None

    regression, scale, fit = found.regression, found.scale, found.fit
    for season in (term for term in found.fit.terms if isinstance(term, Season)):
        larger, gain = regression.extended(scale.values, fit, [season.drift(regression.t[0], regression.t[-1])])
        if gain > 0:
            fit = larger
    return Decomposition(timeline, found._replace(fit=fit))


def _without_outliers(
    x: np.ndarray, y: np.ndarray, rows: np.ndarray, step: float, time: TimeAxis, shifts: list[LevelShift]
) -> _Found | None:
    """The furthest go first, since the others may prove to be a season that they hid. A season's own peaks may vary."""
    found = None
    for _ in range(1 + MAX_REFITS):
        if np.ptp(y[rows]) == 0 or len(np.unique(x[rows, 0])) < 3:
            return None
        regression, _, scale, fit, _ = found = _terms_of(Regression(x[rows], step), y[rows], time, shifts)
        distance, size = np.abs(regression.innovations(scale.values, fit)[1]), regression.base.shape[1]
        of_terms = np.abs(fit.columns[:, size + len(shifts) :] @ fit.solution.weights[size + len(shifts) :])
        is_usual = distance <= np.maximum(of_terms, max(OUTLIER_RATIO * np.quantile(distance, 0.9), distance.max() / 3))
        if is_usual.all():
            break
        rows = rows[is_usual]
    return found


def _level_shifts(x: np.ndarray, y: np.ndarray, rows: np.ndarray, found: _Found) -> list[LevelShift]:
    """The jumps in what the other inputs leave of y, if the evidence is for them."""
    regression, scale, fit, t = found.regression, found.scale, found.fit, x[rows, 0]
    if not (np.diff(t) > 0).all():
        return []
    warped = y[rows] if scale.offset is None else np.log(np.maximum(y[rows] + scale.offset, 1e-3 * np.median(y[rows])))
    columns = np.hstack([regression.background.columns(x[rows]), *(term.columns(t) for term in fit.terms)])
    of_time, size = 2 + len(regression.background.orders[0]), regression.base.shape[1]
    step, candidates = regression.noise.step, set()
    # A true season hides a jump, but a false one may have been fitted to it. So look with the terms and without.
    for used in {len(fit.groups), size}:
        left = warped / scale.spread - columns[:, of_time:used] @ fit.solution.weights[of_time:used]
        candidates.add(tuple(tuple(each.tolist()) for each in jumps_in(t, left, step)))

    likeliest, most = [], 0.0
    for starts, outliers in sorted(candidates):
        shifts = [LevelShift(t[start - 1], t[start], start == len(t) - 1, int(rows[start])) for start in starts]
        if shifts:
            usual, values = Regression(np.delete(x[rows], outliers, 0), step), np.delete(warped, outliers)
            shifts, gain = search.among_shifts(shifts, usual, Scale.of(values).values, fit.terms)
            if gain > most:
                likeliest, most = shifts, gain
    return likeliest


def _terms_of(regression: Regression, y: np.ndarray, time: TimeAxis, shifts: list[LevelShift]) -> _Found:
    """They are looked for on the better of the two furthest scales, and then choose among all."""

    def evidence(each: tuple[Scale, Fit]) -> float:
        return each[0].log_slope + each[1].solution.evidence

    scales, step = [Scale.of(y, offset) for offset in offsets_for(y)], regression.noise.step
    scale, fit = max(((each, regression.of_terms(each.values, shifts)) for each in scales[:2]), key=evidence)
    stated: list[Term] = [of_period(period, step) for period in time.periods or ()]
    if time.holidays and step < 2:
        stated.append(holiday_effects(time.holidays, regression.t))
    if stated:
        fit, _ = regression.extended(scale.values, fit, stated)
    if time.holds_dates:
        fit = search.in_the_calendar(regression, scale.values, fit, time.holidays)
    elif not time.periods:
        fit = search.of_whole_steps(regression, scale.values, fit)
    fits = [(scale, fit)]
    if fit.terms:
        fits = [(each, fit if each is scale else regression.refitted(each.values, fit)) for each in scales]
    scale, fit = max(fits, key=evidence)
    chances = dict(zip((each.offset for each, _ in fits), softmax(list(map(evidence, fits))), strict=True))
    return _Found(regression, y, scale, fit, chances)
