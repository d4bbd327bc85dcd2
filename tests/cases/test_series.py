"""Calendars, limits and checks, on files that once went wrong under the defaults. They skip without ../shared."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from tests.helpers import SHARED_DATA

CASES = SHARED_DATA.parent / "cases"
pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="needs ../shared/cases")


def file(case, name="data"):
    return next(CASES.glob(f"*-{case}")) / f"{name}.csv"


def rmse(found, truth):
    return np.sqrt(np.mean(np.square(np.asarray(found) - np.asarray(truth))))


def test_the_first_of_the_month():
    found = npl.predict(file("first-of-month"), x="day", y="paid", horizon=7)
    is_first = found.day == "2024-01-01"
    assert found.paid_mean[is_first].tolist() == approx([1100], abs=100)
    assert found.paid_mean[~is_first].tolist() == approx([200] * 6, abs=15)


@pytest.mark.parametrize(
    ("case", "x", "y", "most"),
    [("december-peak", "month", "sales", 8), ("two-cycles", "time", "kw", 3), ("one-early-date", "day", "sales", 1.5)],
)
def test_a_forecast_is_near_the_truth(case, x, y, most):
    truth = pd.read_csv(file(case, "truth"), parse_dates=[x])
    found = npl.predict(file(case), x=x, y=y, horizon=len(truth))
    assert (found[x] == truth[x]).all() and rmse(found[f"{y}_mean"], truth.iloc[:, 1]) < most


def test_a_week_and_a_year():
    found, t = npl.predict(file("two-cycles", "daily"), x="day", y="sales", horizon=180), 1095 + np.arange(180)
    truth = 200 + 0.02 * t + 40 * np.sin(2 * np.pi * t / 365.25) + np.array([0, 2, 3, 4, 10, 25, -44])[t % 7]
    assert rmse(found.sales_mean, truth) < 8


def test_a_check_beside_last_week():
    scores = npl.check(file("check-baselines"), x="time", y="kw", horizon=168)
    errors = scores.set_index("method").rmse
    assert errors["the last cycle"] == approx(2.83, abs=0.01) and errors["the last value"] > 10
    assert errors["this model"] < 2.5 and "below that of the last cycle" in scores.attrs["summary"]


def test_counts_and_shares_keep_their_limits():
    assert (npl.predict(file("bounded-outputs"), x="day", y="sold", horizon=3).sold_lower == 0).all()
    shares = npl.predict(file("bounded-outputs", "shares"), x="dose", y="share", grid=4).iloc[:, 1:]
    assert shares.min(axis=None) == 0 and shares.max(axis=None) == 1


def test_opening_hours():
    found, hours = npl.predict(file("opening-hours"), x="time", y="visitors", horizon=7), np.arange(9, 16)
    assert found.time.tolist() == [pd.Timestamp(2024, 3, 25, hour) for hour in hours]
    assert found.visitors_mean.tolist() == approx(30 + 20 * np.exp(-(((hours - 13) / 2) ** 2)), abs=2)
