"""Time series: their seasonality, their steps, their limits and their checks."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from np_lightning.errors import UsageError
from np_lightning.tabular import plot
from tests.cases.makers import dates, noise, rmse, rng, said, saved


def load(hours):
    """A day's curve, lower at weekends."""
    times = dates(hours, "h", "2024-03-04")
    return times, 50 - 20 * np.cos(2 * np.pi * (times.hour - 2) / 24) - 20 * (times.day_of_week > 4)


def december_peak():
    times = dates(60, "MS", "2020-01-01")
    return times, 90 + np.arange(60) / 2 + np.array([-3, -5, 8, 6, 9, 10, 12, 13, 3, 5, 16, 65])[times.month - 1]


def one_early_date():
    times = dates(134, start="2023-01-01").delete(0).insert(0, pd.Timestamp("2022-01-01"))
    return times, 100 + 10 * np.sin(2 * np.pi * np.arange(134) / 7)


def week_and_year():
    t = np.arange(1275)
    weekdays = np.array([0, 2, 3, 4, 10, 25, -44])[t % 7]
    return dates(1275, start="2021-01-04"), 200 + 0.02 * t + 40 * np.sin(2 * np.pi * t / 365.25) + weekdays


@pytest.mark.slow
@pytest.mark.parametrize(
    ("series", "ahead", "std", "most"),
    [(december_peak(), 12, 3, 8), (load(840), 168, 2, 3), (one_early_date(), 14, 1, 1.5), (week_and_year(), 180, 5, 8)],
    ids=["a peak in December", "a day and a week", "one early date", "a week and a year"],
)
def test_a_forecast_is_near_the_truth(series, ahead, std, most):
    times, truth = series
    table = pd.DataFrame({"x": times, "y": truth + noise(len(times), std)})[:-ahead]
    found = npl.predict(saved(table), x="x", y="y", horizon=ahead)
    assert (found.x == times[-ahead:]).all() and rmse(found.y_mean, truth[-ahead:]) < most
    assert "--period" in said(found, "seasonality")


@pytest.mark.slow
def test_the_first_of_the_month():
    days = dates(359, start="2023-01-01")
    table = pd.DataFrame({"day": days, "paid": 200 + 900 * (days.day == 1) + noise(359, 10)})
    found = npl.predict(table, x="day", y="paid", horizon=7)
    assert found.paid_mean[:6].tolist() == approx([200] * 6, abs=15) and found.paid_mean[6] == approx(1100, abs=100)


@pytest.mark.slow
def test_a_backtest_beside_last_week():
    times, truth = load(672)
    kw = np.asarray(truth + noise(672, 2))
    scores = npl.check(pd.DataFrame({"time": times, "kw": kw}), x="time", y="kw", horizon=168)
    errors = scores.set_index("method").rmse
    assert errors["the last cycle"] == approx(rmse(kw[336:], kw[168:-168])) and errors["the last value"] > 10
    assert errors["this model"] < 2.5 and "below that of the last cycle" in scores.attrs["summary"]


def test_counts_and_shares_keep_their_limits():
    sales = pd.DataFrame({"day": dates(90), "sold": rng().poisson(0.6, 90)})
    assert (npl.predict(sales, x="day", y="sold", horizon=3).sold_lower == 0).all()
    dose = np.arange(12).repeat(3)
    table = pd.DataFrame({"dose": dose, "share": rng().binomial(20, 1 / (1 + np.exp(4.3 - dose) ** 1.3)) / 20})
    shares = npl.predict(table, x="dose", y="share", grid=4)
    assert shares.iloc[:, 1:].min(axis=None) == 0 and shares.iloc[:, 1:].max(axis=None) == 1
    assert "within 0 to 1" in said(shares, "limits") and "--limits none" in shares.attrs["summary"]


def test_two_equal_values_at_the_end_of_a_trend_make_no_limit():
    frost = pd.DataFrame({"day": range(12), "temp": [20, 18, 17, 14, 12, 11, 8, 6, 4, 2, 0, 0]})
    found = npl.predict(frost, x="day", y="temp", horizon=3)
    assert (found.temp_lower < 0).all() and found.temp_mean[2] < -2 and not said(found, "limits")
    staff = pd.DataFrame({"week": range(18), "staff": [*range(20, 101, 5), 100]})
    found = npl.predict(staff, x="week", y="staff", horizon=4)
    assert found.staff_mean[3] > 100 and found.staff_upper[3] > 110 and not said(found, "limits")


def test_opening_hours():
    times = pd.Series(dates(504, "h", "2024-03-04")).loc[lambda times: times.dt.hour.between(9, 17)]
    usual = 30 + 20 * np.exp(-(((times.dt.hour - 13) / 2) ** 2))
    table = pd.DataFrame({"time": times, "visitors": (usual + noise(189, 2)).round()})
    found = npl.predict(table, x="time", y="visitors", horizon=7)
    assert found.time.tolist() == [pd.Timestamp(2024, 3, 25, hour) for hour in range(9, 16)]
    assert found.visitors_mean.tolist() == approx(usual[:7].tolist(), abs=2) and "opening hours" in said(found, "step")


def test_a_season_of_five_months_goes_on_next_year():
    months = pd.Series(dates(84, "MS", "2018-01-01")).loc[lambda months: months.dt.month.between(5, 9)]
    table = pd.DataFrame({"month": months, "swimmers": 100 + 50 * (months.dt.month == 7) + noise(35, 2)})
    found = npl.predict(saved(table), x="month", y="swimmers", horizon=5)
    assert found.month.tolist() == dates(5, "MS", "2025-05-01").tolist() and "except in Jan" in said(found, "step")
    assert found.swimmers_mean.tolist() == approx([100, 100, 150, 100, 100], abs=5)


def test_days_of_the_month_go_on_as_they_were():
    ends = dates(52, "BME", "2021-01-01")
    found = npl.predict(saved(pd.DataFrame({"x": ends, "y": 100 + noise(52)})[:48]), x="x", y="y", horizon=4)
    assert found.x.tolist() == ends[48:].tolist() and "last working day" in said(found, "step")
    twice = dates(52, "SMS", "2023-01-01")
    table = pd.DataFrame({"x": twice, "y": 100 + 50 * (twice.day == 15) + noise(52)})[:48]
    found = npl.predict(saved(table), x="x", y="y", horizon=4)
    assert found.x.tolist() == twice[48:].tolist() and found.y_mean.tolist() == approx([100, 150] * 2, abs=3)


def test_days_without_sales_are_asked_about():
    units = rng().poisson(0.6, 199) + np.isin(range(199), [0, 198])
    export, options = pd.DataFrame({"day": dates(199), "units": units})[units > 0], {"x": "day", "y": "units"}
    with pytest.raises(UsageError, match="--absent zero"):
        npl.predict(export, horizon=7, **options)
    found = npl.predict(export, horizon=7, absent="zero", **options)
    assert found.day.tolist() == dates(206)[199:].tolist()
    assert found.units_mean.mean() == approx(units.mean(), abs=0.25) and (found.units_lower == 0).all()
    assert npl.predict(export, horizon=7, absent="unknown", **options).units_mean.min() > 1


@pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining")
def test_a_product_with_one_row_stops_no_forecast():
    months, levels = dates(24, "MS", "2023-01-01"), np.repeat([100, 200, 300], 24)
    table = pd.DataFrame({"product": levels.astype(str), "month": np.tile(months, 3), "units": levels + noise(72, 3)})
    table.loc[72] = "new", months[-1], 40
    with pytest.warns(UserWarning, match="task 'new'"):
        found = npl.predict(table, task="product", x="month", y="units", horizon=3)
    assert found.units_mean[:9].tolist() == approx(levels[::8], abs=6)
    assert found.month.tolist() == dates(3, "MS", "2025-01-01").tolist() * 4


@pytest.mark.slow
def test_a_forecast_with_a_further_input_is_drawn_and_checked_along_time(monkeypatch):
    promo, drawn = 1 * (rng().random(134) < 0.15), []
    table = pd.DataFrame({"day": dates(134), "promo": promo, "units": 100 + 150 * promo + noise(134, 6, 1)})
    monkeypatch.setattr(plot._Curve, "at_times", lambda curve, times, predicted, axes: drawn.append(predicted[0]))
    found = npl.predict(table[:120], x="day,promo", y="units", targets=table[120:], plot="out.png")
    assert drawn and all((means == found.units_mean).all() for means in drawn)
    scores = npl.check(table[:120], x="day,promo", y="units", horizon=14).set_index("method")
    assert scores.held_out["this model"] == 42 and scores.rmse["this model"] < 8 < 30 < scores.rmse["the last value"]


def test_a_horizon_in_a_zone_keeps_its_time_of_day_across_a_clock_change():
    days = pd.date_range("2024-08-01", periods=92, freq="D", tz="Europe/Berlin")
    table = pd.DataFrame({"day": days, "y": 10 + 20 * (days.day_of_week == 5) + noise(92, 0.3)})
    found = npl.predict(table[:85], x="day", y="y", horizon=7)
    assert found.day.tolist() == days[85:].tolist() and found.y_mean.tolist() == approx(table.y[85:].tolist(), abs=1.5)


@pytest.mark.slow
def test_offsets_that_change_give_the_wall_clock():
    times = pd.date_range("2024-03-10", "2024-04-03", freq="h", tz="Europe/Berlin", inclusive="left")
    truth = 10 + 40 * np.isin(times.hour, range(8, 17))
    table = pd.DataFrame({"time": [time.isoformat() for time in times], "kw": truth + noise(len(times), 0.5)})
    found = npl.predict(saved(table[:-48]), x="time", y="kw", horizon=48)
    assert (found.time == times[-48:]).all() and rmse(found.kw_mean, truth[-48:]) < 1


@pytest.mark.parametrize(
    ("first", "step", "zone"), [("2024-10-27 00:30", "h", "Europe/Berlin"), ("2024-09-04", "D", "America/Santiago")]
)
def test_a_grid_and_a_horizon_cross_a_repeated_hour_and_a_day_with_no_midnight(first, step, zone):
    table = pd.DataFrame({"x": pd.date_range(first, periods=4, freq=step, tz=zone), "y": [1.0, 2, 3, 4]})
    for found in (npl.predict(table, x="x", y="y", grid=13), npl.predict(table, x="x", y="y", horizon=3)):
        assert found.x.is_unique and found.x.is_monotonic_increasing and found.y_mean.is_monotonic_increasing


def test_lengths_of_time_that_cannot_be_meant_are_refused():
    table = pd.DataFrame({"x": dates(40, "MS"), "y": 10 * (np.arange(40) % 5 == 0) + noise(40, 0.1)})
    with pytest.raises(UsageError, match="year 9999"):
        npl.predict(table, x="x", y="y", horizon=100_000)
    with pytest.raises(UsageError, match="Minutes are 5min, and months 5mo"):
        npl.predict(table, x="x", y="y", horizon=5, period="5m")
    assert npl.predict(table, x="x", y="y", horizon=5, period="5mo").y_mean.tolist() == approx([10, 0, 0, 0, 0], abs=1)
