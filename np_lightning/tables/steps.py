"""Values along one input: a grid across it, or its own next steps. Both keep its type and its time zone."""

import numpy as np
import pandas as pd

from np_lightning.tables.columns import is_discrete, kind_of

DAYS_A_MONTH = 365.25 / 12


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
    if step == pd.Timedelta(days=1) and len(times) > 7 and (times.dayofweek < 5).all():
        return pd.Series(pd.date_range(times[-1], periods=count + 1, freq="B")[1:])
    return pd.Series(pd.date_range(times[-1], periods=count + 1, freq=step)[1:])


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
