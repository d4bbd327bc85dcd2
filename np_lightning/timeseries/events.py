"""Days that differ from those around them: holidays, a month's first or last working day, and dates that recur."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from np_lightning.tables.holidays import holidays_in
from np_lightning.timeseries.fourier import SLACK, OfTime

#: Of dates that recur: the most that are tried, and how often chance may offer one.
MAX_DATES, FALSE_DATES = 12, 0.05


@dataclass(frozen=True)
class Event:
    name: str
    indicators: OfTime  # [N] -> [N, F]
    sizes: tuple[int, ...] = (1,)  # of the groups of columns that share a variance
    period: float = 365.25
    min_repeats: float = 1.0

    def columns(self, t: np.ndarray) -> np.ndarray:
        return self.indicators(t).astype(float)

    def groups(self, width: int) -> np.ndarray:
        return np.arange(len(self.sizes)).repeat(self.sizes)


def holiday_effects(country: str, t: np.ndarray) -> Event:
    """All holidays share an effect, from which each departs. So do their eves, and the days after."""
    names = sorted(set(_holiday_names(country, _days(t))) - {""})
    return Event(f"the holidays of {country}", partial(_holidays, country, names), (1, 1, *[len(names)] * 4))


def is_holiday(country: str, t: np.ndarray) -> np.ndarray:
    """On a weekday: [N, 1]."""
    return ((_holiday_names(country, _days(t)) != "") & np.is_busday(_days(t)))[:, None]


def _holidays(country: str, names: Sequence[str], t: np.ndarray) -> np.ndarray:
    days = _days(t)
    today, tomorrow, yesterday = (
        _holiday_names(country, days + later)[:, None] for later in np.array([0, 1, -1], "m8[D]")
    )
    on_weekdays, own = np.is_busday(days)[:, None], np.array(names, dtype=object)
    kinds = [on_weekdays & (today != ""), ~on_weekdays & (today != "")]
    kinds += [on_weekdays & (today == own), ~on_weekdays & (today == own)]
    return np.hstack([*kinds, on_weekdays & (tomorrow == own), on_weekdays & (yesterday == own)])


def _holiday_names(country: str, days: np.ndarray) -> np.ndarray:
    dates = pd.DatetimeIndex(days)
    return holidays_in(country, dates.year.min(), dates.year.max()).reindex(dates, fill_value="").to_numpy(object)


def working_days(country: str | None) -> list[Event]:
    return [
        Event(f"each month's {words} working day", partial(_is_working_day, country, later), (1,), 365.25 / 12, 3)
        for later, words in enumerate(["first", "last"])
    ]


def _is_working_day(country: str | None, later: int, t: np.ndarray) -> np.ndarray:
    days = _days(t)
    years = pd.DatetimeIndex(days).year
    closed = holidays_in(country, years.min(), years.max()).index.to_numpy("M8[D]") if country else []
    first = (days.astype("M8[M]") + np.timedelta64(later, "M")).astype("M8[D]")
    return (days == np.busday_offset(first, -later, roll="forward", holidays=closed))[:, None]


def recurring_dates(t: np.ndarray, residuals: np.ndarray) -> list[Event]:
    """Those that stand out in more years than chance allows, the clearest first. Ranks keep heavy tails from passing.

    For each k, that is the chance that k of a date's n years rank as high among all days as its k highest do.
    """
    by_day = pd.Series(residuals).groupby(_days(t)).mean()
    dates, chances = _dates(by_day.index.to_numpy("M8[D]")), []
    for sign in (1, -1):
        shares = (sign * by_day).rank(method="max", pct=True).groupby(dates)
        k, n = shares.rank(method="first").astype(int), shares.transform("size")
        chance = pd.Series(n * bdtrc(k - 1, n, shares.obj)).where((k > 1) & (2 * k > n))
        chances.append(chance.groupby(dates).min())
    chance = 2 * 365 * pd.concat(chances, axis=1).min(axis=1).sort_values()
    return [
        Event(f"{date % 100} {pd.Timestamp(2000, date // 100, 1):%B}", partial(_is_date, date))
        for date in chance.index[chance < FALSE_DATES][:MAX_DATES]
    ]


def _is_date(date: int, t: np.ndarray) -> np.ndarray:
    return (_dates(_days(t)) == date)[:, None]


def _dates(days: np.ndarray) -> np.ndarray:
    """As 1225 for 25 December."""
    months = days.astype("M8[M]")
    return 100 * (months.astype(int) % 12 + 1) + (days - months).astype(int) + 1


def _days(t: np.ndarray) -> np.ndarray:
    return np.floor(t + SLACK).astype("int64").astype("M8[D]")
