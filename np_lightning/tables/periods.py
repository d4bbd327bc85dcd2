"""Quarters and ISO weeks, which are read as their first days."""

import pandas as pd

QUARTER, QUARTER_FIRST, WEEK = (
    r"^(\d{4})[-/ ]?[Qq]([1-4])$",
    r"^[Qq]([1-4])[-/ ]?(\d{4})$",
    r"^(\d{4})[- ]?[Ww](\d\d?)$",
)


def first_days(text: pd.Series) -> pd.Series:
    """NaT where a cell is neither, or is a week that its year lacks."""
    quarters = text.str.replace(QUARTER_FIRST, r"\2Q\1", regex=True).str.extract(QUARTER).astype(float)
    days = pd.to_datetime({"year": quarters[0], "month": 3 * quarters[1] - 2, "day": 1}, errors="coerce")
    weeks = text.str.extract(WEEK).astype(float)
    # The first week is the one that has 4 January.
    fourth = pd.to_datetime({"year": weeks[0], "month": 1, "day": 4}, errors="coerce")
    mondays = fourth + pd.to_timedelta(7 * (weeks[1] - 1) - fourth.dt.day_of_week, unit="D")
    return days.fillna(mondays.where(mondays.dt.isocalendar().year.astype(float) == weeks[0]))


def written_like(example: object, column: pd.Series) -> pd.Series:
    """As 2024-Q1 or 2024-W01, if the cell ``example`` is such a period and the column holds only first days."""
    cell = pd.Series([str(example).strip()])
    if column.dtype.kind != "M" or first_days(cell).isna().all():
        return column
    if cell.str.match(WEEK).all():
        text = column.dt.strftime("%G-W%V")
    else:
        text = column.dt.year.astype(str) + "-Q" + column.dt.quarter.astype(str)
    return text if (first_days(text) == column).all() else column
