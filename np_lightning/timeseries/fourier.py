"""The seasons that a series may have, each as Fourier terms in time. Dates are days since 1970."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

DAY, WEEK, MONTH, YEAR = 1.0, 7.0, 365.25 / 12, 365.25
#: The most harmonics: enough for the half hours of a day, the weeks of a year, and the hours of a week.
OF_A_DAY, OF_A_YEAR, OF_ANY_PERIOD = 24, 26, 84
#: The harmonics that may drift, or differ between weekdays.
CHANGING = 12
#: Drift is followed in so many recent pieces, of at most so many seasons each.
PIECES, LONGEST_PIECE = 5, 14
#: A date that misses midnight by less than this, through rounding, is midnight.
SLACK = 1e-8

OfTime = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Season:
    name: str
    period: float
    phase: OfTime  # [N] -> [N], in turns
    harmonics: int
    factors: tuple[OfTime, ...] = ()  # each [N] -> [N, C]. Every wave comes once for each of their columns
    has_level: bool = False  # whether a constant precedes the waves, for the factors to vary
    min_repeats: float = 1.5  # in a series, for it to be tried

    def columns(self, t: np.ndarray) -> np.ndarray:
        """[N] -> [N, F], lowest harmonics first."""
        turned = np.exp(2j * np.pi * self.phase(t))[:, None].repeat(self.harmonics, axis=1)
        waves = turned.cumprod(axis=1).view(float)
        if self.has_level:
            waves = np.c_[np.ones(len(t)), waves]
        for factor in self.factors:
            waves = (waves[:, :, None] * factor(t)[:, None, :]).reshape(len(t), -1)
        return waves

    def groups(self, width: int) -> np.ndarray:
        """For each of its ``width`` waves: 0 for the first harmonic, 1 for the next two, 2 for the next four, ..."""
        octaves = np.log2(np.arange(1, self.harmonics + 1)).astype(int).repeat(2)
        if self.has_level:
            octaves = np.r_[0, octaves]
        return octaves.repeat(width // len(octaves))

    def drift(self, first: float, last: float) -> "Season":
        """The change in its shape, as a random walk in straight pieces. In a long series the oldest are longer."""
        piece = min((last - first) / PIECES, LONGEST_PIECE * self.period)
        ages = [piece * number for number in range(PIECES)]
        while 3 * ages[-1] < last - first:
            ages.append(2 * ages[-1])
        knots = np.r_[first, last - np.array(ages[::-1])]
        ramps: OfTime = partial(_ramps, knots, self.period)
        return replace(self, harmonics=min(self.harmonics, CHANGING), factors=(*self.factors, ramps))


def of_period(period: float, step: float) -> Season:
    """For a series whose times lie ``step`` apart."""
    return Season(f"{period:g}", period, partial(_turns, period), max(1, _resolved(period, step, OF_ANY_PERIOD)))


def of_calendar(step: float) -> list[Season]:
    """Those that dates ``step`` days apart can show, shortest first. In two months, chance often pairs two odd days."""
    day = Season("day", DAY, partial(_turns, DAY), _resolved(DAY, step, OF_A_DAY))
    of_a_month = 15 if step < 2 else _resolved(MONTH, step, 15)
    seasons = [
        day,
        Season("week", WEEK, _weekday, 3 if step < WEEK / 2 else 0),
        Season("week", WEEK, day.phase, day.harmonics, (_weekend,), has_level=True),
        Season("week", WEEK, partial(_turns, WEEK), 7 * min(day.harmonics, CHANGING)),
        Season("month", MONTH, partial(_day_of_month, 0), of_a_month, min_repeats=3),
        Season("month", MONTH, partial(_day_of_month, 1), of_a_month, min_repeats=3),
        Season("year", YEAR, _in_months if step > 27 else partial(_turns, YEAR), _resolved(YEAR, step, OF_A_YEAR)),
    ]
    return [season for season in seasons if season.harmonics]


def _resolved(period: float, step: float, most: int) -> int:
    """The slack is for months and quarters, whose lengths vary."""
    return min(most, int(period / step / 2 + 0.15))


def _turns(period: float, t: np.ndarray) -> np.ndarray:
    return t / period % 1


def _weekday(t: np.ndarray) -> np.ndarray:
    """Monday is 0, and 1 January 1970 was a Thursday."""
    return (np.floor(t + SLACK) + 3) % 7 / 7


def _weekend(t: np.ndarray) -> np.ndarray:
    return (_weekday(t) > 4.5 / 7)[:, None] - 2 / 7


def _start_of_month(t: np.ndarray, later: int = 0) -> np.ndarray:
    return (_month(t) + np.timedelta64(later, "M")).astype("M8[D]").astype(float)


def _month(t: np.ndarray) -> np.ndarray:
    return np.floor(t + SLACK).astype("int64").astype("M8[D]").astype("M8[M]")


def _day_of_month(later: int, t: np.ndarray) -> np.ndarray:
    """Counted from the first of this month, or back from the first of the next."""
    return (np.floor(t + SLACK) - _start_of_month(t, later)) / 31


def _in_months(t: np.ndarray) -> np.ndarray:
    """Every month is a twelfth of a turn, so that monthly dates are evenly spaced."""
    start, end = _start_of_month(t), _start_of_month(t, 1)
    return (_month(t).astype("int64") % 12 + (t - start) / (end - start)) / 12


def _ramps(knots: np.ndarray, period: float, t: np.ndarray) -> np.ndarray:
    """A walk's rise between each pair of knots, and beyond the data, with a variance of 1 for each period."""
    lengths = np.diff(knots)
    between = (np.clip((t[:, None] - knots[:-1]) / lengths, 0, 1) - 0.5) * np.sqrt(lengths / period)
    beyond = np.abs(t - np.clip(t, knots[0], knots[-1]))
    return np.c_[between, np.sqrt(beyond / period)]
