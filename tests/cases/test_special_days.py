"""Holidays, dates that recur, working days, and inputs whose future is known."""

import holidays
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from np_lightning.errors import UsageError
from np_lightning.timeseries.events import recurring_dates
from tests.cases.makers import dates, noise, rng, said

pytestmark = pytest.mark.slow

XY = {"x": "day", "y": "y"}


def test_a_date_that_recurs_each_year():
    days = dates(1105, start="2021-12-15")
    table = pd.DataFrame({"day": days, "y": (200 + noise(1105, 8)) * (days.strftime("%m-%d") != "12-25")})
    found = npl.predict(table, horizon=4, **XY)
    assert found.y_mean.tolist() == approx([200, 0, 200, 200], abs=12) and "25 December" in said(found, "special days")


def test_heavy_tails_seldom_make_a_date_recur():
    assert (
        np.mean([bool(recurring_dates(np.arange(1100.0), rng(seed).standard_t(2, 1100))) for seed in range(20)]) <= 0.1
    )


@pytest.mark.parametrize(("rule", "words"), [("BME", "last"), ("BMS", "first")])
def test_a_working_day_of_each_month(rule, words):
    days = dates(500, start="2023-01-01")
    truth = 200 + 600 * days.isin(dates(20, rule, "2023-01-01"))
    found = npl.predict(pd.DataFrame({"day": days, "y": truth + noise(500, 8)})[:320], horizon=180, **XY)
    assert found.y_mean.tolist() == approx(truth[320:], abs=20) and f"{words} working day" in said(
        found, "special days"
    )


def test_a_countrys_holidays_move_with_its_calendar():
    days = dates(365, start="2023-12-01")
    is_off = days.isin(pd.DatetimeIndex(list(holidays.country_holidays("US", years=[2023, 2024]))))
    truth = np.where(is_off | (days.day_of_week > 4), 300, 1000)
    table = pd.DataFrame({"day": days, "y": truth + noise(365, 20)})[:358]
    found = npl.predict(table, horizon=7, holidays="us", **XY)
    assert is_off[358:].sum() == 1 and found.y_mean.tolist() == approx(truth[358:], abs=40)  # Thanksgiving, never seen
    with pytest.raises(UsageError, match="such as US"):
        npl.predict(table, horizon=7, holidays="Atlantis", **XY)
    with pytest.raises(UsageError, match="needs an input of dates"):
        npl.predict(table.assign(day=range(358)), horizon=7, holidays="US", **XY)


def test_a_horizon_takes_further_inputs_from_the_rows_that_have_no_output():
    promo = np.isin(range(70), [5, 17, 30, 44, 51, 62])
    table = pd.DataFrame({"day": dates(70), "promo": promo, "y": 100 + 150 * promo + noise(70, 4)})
    table.loc[60:, "y"] = None
    found = npl.predict(table, x="day,promo", y="y", horizon=4, check=True, plot="out.png")
    assert found.day.tolist() == table.day[60:64].tolist() and "forecasting up to 4 steps" in found.attrs["summary"]
    assert found.y_mean.tolist() == approx([100, 100, 250, 100], abs=10)
    with pytest.raises(UsageError, match="future values of promo, and the context has them for 10 steps"):
        npl.predict(table, x="day,promo", y="y", horizon=11)
