"""A country's public holidays."""

from functools import lru_cache

import holidays
import pandas as pd

from np_lightning.errors import UsageError


@lru_cache(maxsize=64)
def holidays_in(place: str, first_year: int, last_year: int) -> pd.Series:
    """Their names by date. ``place`` is an ISO 3166 code, such as US or DE-BY."""
    country, _, region = place.upper().partition("-")
    try:
        found = holidays.country_holidays(country, region or None, years=range(first_year, last_year + 1))
    except NotImplementedError as error:
        raise UsageError(
            f"--holidays takes a country's code, such as US, or a region's, such as DE-BY. {error}"
        ) from None
    return pd.Series(list(found.values()), pd.DatetimeIndex(list(found)), dtype=object)
