"""The time zone of a file that gives only UTC offsets. With it, days and opening hours follow the wall clock."""

from collections import defaultdict
from datetime import timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd

#: More changes of offset than this in a year are not daylight saving.
MAX_CHANGES_A_YEAR = 4


def zone_of(times: pd.Series, offsets: pd.Series) -> tzinfo:
    """One whose clocks show every time with its own offset, or else the latest offset.

    Of several such zones, it is one of those that most agree on the following year.
    """
    order = times.sort_values(kind="stable").index
    times, offsets = times[order], offsets[order]
    changes = (offsets != offsets.shift()).to_numpy().nonzero()[0][1:]
    if not 0 < len(changes) <= MAX_CHANGES_A_YEAR * (1 + times.iloc[-1].year - times.iloc[0].year):
        return offsets.iloc[-1]
    telling = [(times.iloc[row].to_pydatetime(False), offsets.iloc[row]) for row in (0, *changes - 1, *changes, -1)]
    by_future = defaultdict(list)
    for zone in map(ZoneInfo, sorted(available_timezones(), key=lambda name: (len(name), name))):
        if all(time.astimezone(zone).utcoffset() == offset.utcoffset(None) for time, offset in telling):
            weeks = (telling[-1][0] + timedelta(weeks=week) for week in range(53))
            by_future[tuple(time.astimezone(zone).utcoffset() for time in weeks)].append(zone)
    return max(by_future.values(), key=len)[0] if by_future else offsets.iloc[-1]
