"""Which seasons a series has. Each candidate must raise the evidence, beside those already taken."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import fft

from np_lightning.timeseries.events import Event, is_holiday, recurring_dates, working_days
from np_lightning.timeseries.fourier import YEAR, Season, of_calendar, of_period
from np_lightning.timeseries.jumps import LevelShift
from np_lightning.timeseries.regression import Fit, Regression, Term

#: In nats. A season pays one more for each variance that was fitted to it, and for the search if there was one.
MIN_GAIN = 3.0
LONGEST_PERIOD, MAX_PERIODS = 1500, 3
#: The standard errors by which rows a period apart must agree, for that period to be tried.
MIN_AGREEMENT = 3.5
#: In stds. Unclipped, any two outliers would agree on the period between them.
CLIP = 2.5
#: The steps that the search reads, and a twentieth of a turn across the series.
LATEST_STEPS, NUDGE = 20_000, 0.05


def long_enough(candidates: Sequence[Season | Event], t: np.ndarray) -> list[Season | Event]:
    """Those that recur often enough in the times t to be tried."""
    return [season for season in candidates if np.ptp(t) >= season.min_repeats * season.period]


def among(candidates: Sequence[Season | Event], regression: Regression, y: np.ndarray, fit: Fit) -> Fit:
    """A season may hide a weaker one, so those that failed before it was taken get another try."""
    waiting = long_enough(candidates, regression.t)
    failures = 0
    while failures < len(waiting):
        season = waiting.pop(0)
        larger, gain = regression.extended(y, fit, [season])
        if gain > MIN_GAIN + larger.groups[-1] - fit.groups[-1]:
            fit, failures = larger, 0
        else:
            waiting.append(season)
            failures += 1
    return fit


def among_shifts(
    shifts: list[LevelShift], regression: Regression, y: np.ndarray, terms: Sequence[Term]
) -> tuple[list[LevelShift], float]:
    """Those that each pay for themselves, and for the choice of their row, and what they gain together."""

    def evidence(some: list[LevelShift]) -> float:
        price = len(some) * (MIN_GAIN + np.log(len(y)))
        return regression.of_terms(y, [*some, *terms]).solution.evidence - price

    best = evidence(shifts)
    for shift in shifts if len(shifts) > 1 else ():
        if (without := evidence(others := [each for each in shifts if each is not shift])) > best:
            shifts, best = others, without
    return shifts, best - evidence([])


def in_the_calendar(regression: Regression, y: np.ndarray, fit: Fit, country: str | None) -> Fit:
    """Working days come before the month, whose many harmonics would nearly explain them."""
    step, t = regression.noise.step, regression.t
    candidates: list[Season | Event] = [*of_calendar(step)]
    if step < 2:
        month = [each.name for each in candidates].index("month")
        candidates[month:month] = working_days(country)
    if country and candidates and isinstance(day := candidates[0], Season) and day.name == "day":
        candidates.append(replace(day, factors=(partial(is_holiday, country),)))
    fit = among(candidates, regression, y, fit)
    if step < 2 and np.ptp(t) > YEAR:
        fit = among(recurring_dates(t, regression.innovations(y, fit)[1]), regression, y, fit)
    return fit


def of_whole_steps(regression: Regression, y: np.ndarray, fit: Fit) -> Fit:
    """Periods of a whole number of steps, in any shape. The model itself looks for a smooth season of any length."""
    step, span = regression.noise.step, np.ptp(regression.t)
    for _ in range(MAX_PERIODS):
        if not (steps := _likeliest_period(regression, y, fit)):
            break
        period = steps * step
        larger, gain = regression.extended(y, fit, [of_period(period, step)])
        if gain < MIN_GAIN + larger.groups[-1] - fit.groups[-1] + np.log(span / step):
            break
        nearby = [of_period(period * (1 + nudge * period / span), step) for nudge in (-NUDGE, NUDGE)]
        if any(regression.extended(y, fit, [season])[1] > 1.01 * gain + MIN_GAIN for season in nearby):
            break  # the true period is no whole number
        fit = larger
    return fit


def _likeliest_period(regression: Regression, y: np.ndarray, fit: Fit) -> int:
    """In steps, or 0: by the whitened residuals' autocorrelation, summed over the period's multiples."""
    age = np.round((regression.t[-1] - regression.t) / regression.noise.step).astype(int)
    recent = age < LATEST_STEPS
    parts = [part.clip(-CLIP * part.std(), CLIP * part.std()) for part in regression.innovations(y, fit)]
    parts.append(np.ones(len(y)))
    gridded = np.stack([np.bincount(age[recent], part[recent]) for part in parts])
    length = gridded.shape[1]
    residuals, innovations, rows = fft.rfft(gridded, 2 * length)
    products, pairs = fft.irfft([(residuals * innovations.conj()).real, np.abs(rows) ** 2])[:, :length]
    variance = max(parts[0] @ parts[1] / len(y), 1e-12)
    agreement = {
        period: products[period::period].sum() / variance / np.sqrt(pairs[period::period].sum() + 1)
        for period in range(2, min(length // 2, LONGEST_PERIOD) + 1)
    }
    return max([0, *agreement], key=lambda period: agreement.get(period, MIN_AGREEMENT))
