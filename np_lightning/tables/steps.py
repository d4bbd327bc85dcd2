"""Values along one input: a grid across it, or its own next steps. Both keep its type and its time zone."""

import numpy as np
import pandas as pd
from scipy.special import bdtr

from np_lightning.tables.columns import is_discrete, kind_of

DAYS_A_MONTH = 365.25 / 12
MINUTE, DAY, WEEK = 60, 86_400, 7 * 86_400
#: Opening hours are those of the latest weeks. Gaps at random are taken for closures with about this probability.
RECENT_WEEKS, FALSE_CLOSURES = 8, 0.02


def across(column: pd.Series, size: int, logged: bool = False) -> pd.Series:
    """``size`` evenly spaced values from the least to the greatest, or every category."""
    if is_discrete(column):
        return column.drop_duplicates().sort_values(ignore_index=True)
    first, last = column.min(), column.max()
    if kind_of(column) == "numbers":
        return pd.Series((np.geomspace if logged else np.linspace)(first, last, size))
    times = _distinct(column)
    if _months_a_step(times) and size <= (months := round((last - first) / pd.Timedelta(days=DAYS_A_MONTH))) + 1:
        return _months_on(times, np.linspace(-months, 0, size).round())
    grid = pd.Series(pd.date_range(first, last, periods=size, unit="us"))
    is_coarse = (last - first).total_seconds() >= size - 1 and not (times.microsecond != 0).any()
    return grid.dt.round("s") if is_coarse else grid


def onward(column: pd.Series, count: int) -> pd.Series | None:
    """The next ``count`` values of a series, which may have gaps. None if it has no step."""
    steps = np.arange(1, count + 1)
    if kind_of(column) == "numbers":
        values = np.unique(column)
        return pd.Series(values[-1] + _usual_step(np.diff(values)) * steps) if len(values) > 1 else None
    if len(times := _distinct(column)) < 2:
        return None
    if months := _months_a_step(times):
        return _months_on(times, months * steps)
    gaps = (times[1:] - times[:-1]).to_numpy() / np.timedelta64(1, "us")
    step = pd.Timedelta(microseconds=np.sort(gaps)[(len(gaps) - 1) // 2])
    if (ahead := _while_open(times, step.total_seconds(), count)) is not None:
        return ahead
    return pd.Series(pd.date_range(times[-1], periods=count + 1, freq=step)[1:])


def _while_open(times: pd.DatetimeIndex, step: float, count: int) -> pd.Series | None:
    """The next times on the wall clock, without the hours and weekdays that the series skips. None if it skips none."""
    wall = times.tz_localize(None)
    ago = (wall[-1] - wall).total_seconds().to_numpy().round().astype(int)
    ago = ago[ago < RECENT_WEEKS * WEEK]
    finest = int(np.gcd.reduce(ago))  # as for rows at 8, 12 and 18 o'clock
    unit = DAY if step >= DAY else finest if 12 * finest >= step else round(step)
    if unit < MINUTE or DAY % unit or step > WEEK / 2:
        return None
    # Slots are counted from a Monday's midnight before them all.
    last = (RECENT_WEEKS * WEEK + wall[-1].day_of_week * DAY + (wall[-1] - wall[-1].normalize()).seconds) // unit
    taken = last - (ago / unit).round().astype(int)
    slots, a_day = np.arange(taken.min(), last + 1), DAY // unit
    is_taken, week = np.isin(slots, taken), np.arange(7 * a_day)
    is_open = np.ones(len(week), dtype=bool)
    if unit == DAY and len(times) > 7 and (times.day_of_week < 5).all():
        is_open[5:] = False
    for kinds in (week % a_day, week // a_day, week):  # times of day, weekdays, and the times of each weekday
        counted = is_open[slots % len(week)]
        is_open &= ~_closed(kinds[slots % len(week)][counted], is_taken[counted], kinds.max() + 1)[kinds]
    if is_open.all() or not is_open.any():
        return None
    in_a_week = np.flatnonzero(np.roll(is_open, -last - 1)) + 1
    weeks, place = np.divmod(np.arange(count), len(in_a_week))
    ahead = wall[-1] + pd.to_timedelta((weeks * len(week) + in_a_week[place]) * unit, unit="s")
    return pd.Series(ahead.tz_localize(times.tz, ambiguous=np.ones(count, dtype=bool), nonexistent="shift_forward"))


def _closed(kinds: np.ndarray, is_taken: np.ndarray, count: int) -> np.ndarray:
    """For each kind of slot: whether it is mostly empty, and too often so for the chance of a gap in the others."""
    passed, taken = np.bincount(kinds, minlength=count), np.bincount(kinds[is_taken], minlength=count)
    is_rare = 4 * taken <= passed
    usual_share = taken[~is_rare].sum() / max(1, passed[~is_rare].sum())
    return is_rare & (passed >= 2) & (count * bdtr(taken, passed, usual_share) < FALSE_CLOSURES)


def _distinct(column: pd.Series) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(column).unique().sort_values()


def _usual_step(gaps: np.ndarray) -> float:
    """The median, refined over the whole span where all gaps are near its multiples, as rounded values' are."""
    median = np.sort(gaps)[(len(gaps) - 1) // 2]
    multiples = (gaps / median).round()
    return gaps.sum() / multiples.sum() if (np.abs(gaps / median - multiples) < 0.1).all() else median


def _months_a_step(times: pd.DatetimeIndex) -> int:
    """Zero unless all fall on one day of their months, or on their last. Daylight saving may have moved some."""
    days = (times.tz_localize(None) - (times[-1] - times[-1].normalize())).round("D")
    if len(days) < 2 or not (days.is_month_end.all() or (days.day == days.day[-1]).all()):
        return 0
    gaps = np.sort(np.diff(12 * days.year + days.month))
    return int(gaps[(len(gaps) - 1) // 2]) if gaps[0] else 0


def _months_on(times: pd.DatetimeIndex, months: np.ndarray) -> pd.Series:
    at_ends = times[-1].is_month_end and len(set(times.day)) > 1 or times[-1].day == 31
    day = 31 if at_ends else times[-1].day
    return pd.Series([times[-1] + pd.DateOffset(months=int(each), day=day) for each in months])
