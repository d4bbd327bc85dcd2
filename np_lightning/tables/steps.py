"""The times at which a series has a row: its step, its days of the month, its opening hours and its open months."""

import calendar
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr

from np_lightning.errors import UsageError
from np_lightning.tables.columns import is_discrete, kind_of
from np_lightning.tables.encoding import as_numbers
from np_lightning.tables.stated import DAYS_A_MONTH, Length

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 7 * 86_400
#: Opening hours are those of the latest weeks. Gaps at random are taken for closures with about this probability.
RECENT_WEEKS, FALSE_CLOSURES = 8, 0.02
#: A pattern of days in the month, or a step that is finer than the median gap, must have occurred so often.
MIN_REPEATS, MAX_DAYS_A_MONTH = 3, 4
#: Two years of quarters make a series. Without dates it takes more values to tell one from a table.
MIN_TIMES, MIN_NUMBERS = 8, 12
#: Steps are said to have no row only if this share of the rows lie on steps.
MIN_ON_STEPS = 0.9
#: The end of the year 9999, in days since 1970, and the most slots that a series' past is searched through.
LAST_DAY, MAX_SLOTS = 2_932_897, 20_000_000


class Schedule(NamedTuple):
    """Slots are counted from the series' last row, and lie about ``size`` apart, in the units of ``as_numbers``."""

    words: str
    size: float
    time_of: Callable[[np.ndarray], pd.Series]
    is_open: np.ndarray = np.ones(1, dtype=bool)  # over the slots of a week, from slot 0
    closed_months: tuple[int, ...] = ()

    def at(self, slots: np.ndarray) -> pd.Series:
        """The times of those that are open."""
        times = self.time_of(slots[self.is_open[slots % len(self.is_open)]])
        return times[~times.dt.month.isin(self.closed_months)].reset_index(drop=True) if self.closed_months else times

    def ahead(self, count: int) -> pd.Series:
        slots = count
        while len(times := self.at(np.arange(1, slots + 1))) < count:
            slots += slots // 2 + 1
        return times[:count]

    def starting_at(self, column: pd.Series) -> "Schedule":
        """The same step, from the end of other times."""
        months = round(self.size / DAYS_A_MONTH, 9) if kind_of(column).startswith("times") else 0.0
        return schedule_of(column, Length(self.size, int(months) if months.is_integer() else 0)) or self

    def absent(self, column: pd.Series, until: float | None = None) -> pd.Series:
        """The times with no row, up to the series' end or ``until``. There are none if its rows keep to no step."""
        seen = np.unique(as_numbers(column))
        end = seen[-1] if until is None else until
        back, forth = (round(span / self.size) + 1 for span in (seen[-1] - seen[0], end - seen[-1]))
        if back + forth > MAX_SLOTS:
            return column[:0]
        times = self.at(np.arange(-back, forth + 1))
        numbers, slack = as_numbers(times), self.size / 4
        if _has_near(seen, numbers, slack).mean() < MIN_ON_STEPS:
            return column[:0]
        return times[(seen[0] < numbers) & (numbers < end + slack) & ~_has_near(numbers, seen, slack)]


def schedule_of(column: pd.Series, step: Length | None = None) -> Schedule | None:
    """Of typed times, in any order and with any gaps. None if it has one time and no ``step``."""
    values = pd.Index(column).unique().sort_values()
    if len(values) < 2 and step is None:
        return None
    if kind_of(column) == "numbers":
        size = step.size if step else _usual_step(np.diff(values))
        return Schedule(f"{size:g}", size, lambda slots: pd.Series(values[-1] + size * slots))
    if kind_of(column) == "durations":
        seconds = DAY * step.size if step else _usual_step(np.diff(values.total_seconds()))
        return Schedule(_in_words(seconds), seconds / DAY, lambda slots: values[-1] + _seconds(seconds * slots))
    times = values.as_unit("us")
    if step and step.months:
        return _by_month(times, step.months, [31 if times[-1].is_month_end else times[-1].day])
    if step:
        return _by_seconds(times, round(DAY * step.size, 6))
    return _without_closed_months(_monthly(times) or _within_a_week(times), times)


def across(column: pd.Series, size: int, logged: bool = False) -> pd.Series:
    """``size`` evenly spaced values from the least to the greatest, or every category."""
    if is_discrete(column):
        return column.drop_duplicates().sort_values(ignore_index=True)
    first, last = column.min(), column.max()
    if kind_of(column) == "numbers":
        return pd.Series((np.geomspace if logged else np.linspace)(first, last, size))
    span = (last - first).total_seconds()
    offsets = np.linspace(0, span, size)
    if kind_of(column) == "durations":
        return first + _seconds(offsets)
    times, months = pd.DatetimeIndex(column).unique().sort_values().as_unit("us"), round(span / DAY / DAYS_A_MONTH)
    if size <= months + 1 and len(days := _days_of_the_month(times)) == 1:
        return _by_month(times, 1, days).time_of(np.linspace(-months, 0, size).round().astype(int))
    is_coarse = span >= size - 1 and not (times.microsecond != 0).any()
    return times[0] + _seconds(offsets.round() if is_coarse else offsets)


def median_gap(t: np.ndarray) -> float:
    gaps = np.diff(np.unique(t))
    return float(np.sort(gaps)[(len(gaps) - 1) // 2])


def counts_in_steps(values: np.ndarray) -> bool:
    """Whether sorted, distinct numbers are many, and whole steps apart, as the times of a series are."""
    if len(values) < MIN_NUMBERS:
        return False
    steps = np.diff(values) / median_gap(values)
    return bool(np.abs(steps - steps.round()).max() < 0.1)


def _usual_step(gaps: np.ndarray) -> float:
    """The least gap if it is common and all are near its multiples, or else the median. The whole span refines it."""
    least, median = gaps.min(), np.sort(gaps)[(len(gaps) - 1) // 2]
    is_common = (gaps < 1.1 * least).sum() >= max(MIN_REPEATS, len(gaps) / 5)
    for step in [least, median] if is_common else [median]:
        multiples = (gaps / step).round()
        if (np.abs(gaps / step - multiples) < 0.1).all():
            return float(gaps.sum() / multiples.sum())
    return float(median)


def _within_a_week(times: pd.DatetimeIndex) -> Schedule:
    """Whole days are counted on the wall clock, where daylight saving does not change them."""
    gaps = np.diff(times.asi8)
    if times.tz is not None and np.median(gaps) > 0.9e6 * DAY and times.tz_localize(None).is_unique:
        on_the_wall = np.diff(times.tz_localize(None).asi8)
        gaps = on_the_wall if len(np.unique(on_the_wall)) <= len(np.unique(gaps)) else gaps
    seconds = gaps[np.abs(gaps - _usual_step(gaps)).argmin()] / 1e6
    return _opening_hours(times, seconds) or _by_seconds(times, seconds)


def _by_seconds(times: pd.DatetimeIndex, seconds: float, on_the_wall: bool = False) -> Schedule:
    def time_of(slots: np.ndarray) -> pd.Series:
        _check_end(times[-1], slots.max(initial=0) * seconds / DAY)
        if on_the_wall or seconds % DAY == 0:
            return _in_zone(times[-1].tz_localize(None) + _seconds(seconds * slots), times)
        return times[-1] + _seconds(seconds * slots)

    return Schedule(_in_words(seconds), seconds / DAY, time_of)


def _opening_hours(times: pd.DatetimeIndex, step: float) -> Schedule | None:
    """None if the series skips no hours and no weekdays."""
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
    closed_days = np.flatnonzero(~is_open.reshape(7, -1).any(axis=1)).tolist()
    words = _in_words(unit) + ("" if is_open.sum() == a_day * (7 - len(closed_days)) else " in its opening hours")
    words += f", except on {', '.join(calendar.day_abbr[day] for day in closed_days)}" if len(closed_days) else ""
    return _by_seconds(times, unit, on_the_wall=True)._replace(words=words, is_open=np.roll(is_open, -last))


def _without_closed_months(schedule: Schedule, times: pd.DatetimeIndex) -> Schedule:
    years = (times[-1] - times[0]).days / 365
    if years < 2 or schedule.size < HOUR / DAY:
        return schedule
    past = pd.DatetimeIndex(schedule.at(np.arange(-round(365 * years / schedule.size), 1)))
    months = np.unique(_months(past))
    closed = (np.flatnonzero(_closed(months % 12, np.isin(months, _months(times)), 12)) + 1).tolist()
    if not 0 < len(closed) < len(np.unique(months % 12)):
        return schedule
    words = f"{schedule.words}, except in {', '.join(calendar.month_abbr[month] for month in closed)}"
    return schedule._replace(words=words, closed_months=tuple(closed))


def _closed(kinds: np.ndarray, is_taken: np.ndarray, count: int) -> np.ndarray:
    """For each kind of slot: whether it is mostly empty, and too often so for the chance of a gap in the others."""
    passed, taken = np.bincount(kinds, minlength=count), np.bincount(kinds[is_taken], minlength=count)
    is_rare = 4 * taken <= passed
    usual_share = taken[~is_rare].sum() / max(1, passed[~is_rare].sum())
    return is_rare & (passed >= 2) & (count * bdtr(taken, passed, usual_share) < FALSE_CLOSURES)


def _monthly(times: pd.DatetimeIndex) -> Schedule | None:
    """On the same days of each month, or on its first or last working day, which a holiday may sometimes move."""
    dates = _dates(times)
    gaps = np.diff(np.unique(_months(dates)))
    if not len(gaps) or not dates.is_unique:
        return None
    if days := _days_of_the_month(times):
        return _by_month(times, round(_usual_step(gaps)), days)
    for day, words in ((1, "first"), (31, "last")):
        fits = _on_day(_months(dates), day, working=True) == dates.to_numpy("M8[D]")
        if len(gaps) + 1 == len(dates) and fits.sum() >= max(MIN_REPEATS, 0.75 * len(dates)):
            schedule = _by_month(times, round(_usual_step(gaps)), [day], working=True)
            return schedule._replace(words=f"{schedule.words}, on the {words} working day")
    return None


def _days_of_the_month(times: pd.DatetimeIndex) -> list[int]:
    """The few on which all times fall, if there are such. A month that is too short for one has it on its last day."""
    dates = _dates(times)
    latest = int(dates.day.max())
    days, counts = np.unique(np.where(dates.is_month_end & (dates.day >= 28), latest, dates.day), return_counts=True)
    is_pattern = len(days) == 1 or len(days) <= MAX_DAYS_A_MONTH and counts.min() >= MIN_REPEATS
    return days.tolist() if is_pattern and dates.is_unique else []


def _by_month(times: pd.DatetimeIndex, step: int, days: list[int], working: bool = False) -> Schedule:
    wall = times[-1].tz_localize(None)
    last, size = int(np.abs(np.array(days) - wall.day).argmin()), step * DAYS_A_MONTH / len(days)

    def time_of(slots: np.ndarray) -> pd.Series:
        _check_end(wall, slots.max(initial=0) * size)
        steps, which = np.divmod(last + slots, len(days))
        dates = _on_day(_months(times[-1:]) + step * steps, np.array(days)[which], working)
        return _in_zone(pd.Series(dates.astype("M8[us]")) + (wall - wall.normalize()), times)

    words = _counted(step // 12, "year") if step % 12 == 0 else _counted(step, "month")
    return Schedule(words + (f", on days {' and '.join(map(str, days))}" if days[1:] else ""), size, time_of)


def _on_day(months: np.ndarray, day: np.ndarray | int, working: bool) -> np.ndarray:
    first, following = ((months + later).astype("M8[M]").astype("M8[D]") for later in (0, 1))
    dates = np.minimum(first + np.asarray(day - 1, "m8[D]"), following - np.timedelta64(1, "D"))
    # It rolls forward, unless that would leave the month.
    return np.busday_offset(dates, 0, roll="modifiedfollowing") if working else dates


def _dates(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Rounded, since daylight saving may have moved some by an hour."""
    wall = times.tz_localize(None)
    return (wall - (wall[-1] - wall[-1].normalize())).round("D")


def _months(times: pd.DatetimeIndex) -> np.ndarray:
    """Since 1970."""
    return np.asarray(12 * (times.year - 1970) + times.month - 1, dtype=np.int64)


def _seconds(counts: np.ndarray) -> pd.Series:
    return pd.Series((1e6 * counts).round().astype(np.int64).astype("m8[us]"))


def _in_zone(wall: pd.Series, like: pd.DatetimeIndex) -> pd.Series:
    return wall.dt.tz_localize(like.tz, ambiguous=np.ones(len(wall), dtype=bool), nonexistent="shift_forward")


def _check_end(last: pd.Timestamp, days: float) -> None:
    if last.timestamp() / DAY + days >= LAST_DAY:
        raise UsageError("Those steps would pass the year 9999. Lower --horizon.")


def _has_near(values: np.ndarray, others: np.ndarray, slack: float) -> np.ndarray:
    """``others`` are sorted."""
    return np.searchsorted(others, values + slack) > np.searchsorted(others, values - slack)


def _in_words(seconds: float) -> str:
    units = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE}
    unit = next((unit for unit, size in units.items() if seconds % size == 0), "second")
    return _counted(seconds / units.get(unit, 1), unit)


def _counted(count: float, unit: str) -> str:
    return f"{count:g} {unit}{'' if count == 1 else 's'}"
