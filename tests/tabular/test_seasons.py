"""Cycles: which are found, and what they add to a prediction."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.signal import lfilter
from threadpoolctl import threadpool_info, threadpool_limits

import np_lightning as npl
from np_lightning.errors import UsageError
from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.tables.description import TimeAxis
from np_lightning.tables.encoding import as_numbers
from np_lightning.timeseries import decomposition
from np_lightning.timeseries.autocorrelation import MEMORIES, RATES, AutocorrelatedNoise
from np_lightning.timeseries.decomposition import decompose
from np_lightning.timeseries.regression import Regression

WEEKDAYS = np.array([0, 2, 3, 4, 10, 25, -44])

DATES, NUMBERS = TimeAxis("t", holds_dates=True), TimeAxis("t")


def dates(count, freq, **options):
    return pd.date_range("2021-01-04", periods=count, freq=freq, **options)


def inputs(times):
    return as_numbers(pd.Series(times))[:, None]


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def names(found):
    return {cycle.name for cycle in found.seasons} if found else set()


def test_wandering_noise_has_the_covariance_of_its_level():
    t = np.sort(np.random.default_rng(0).integers(0, 30, 20)).astype(float)  # with ties and gaps
    wandering, (memory, _), rate = AutocorrelatedNoise(t, 1), MEMORIES[1], RATES[4]
    covariance = np.eye(20) + rate / -np.expm1(-2 / memory) * np.exp(-np.abs(t - t[:, None]) / memory)
    assert wandering.innovations(len(RATES) + 4, covariance) == approx(np.eye(20))
    for choice, log_determinant in enumerate(wandering.log_determinants):
        assert log_determinant == approx(-np.linalg.slogdet(wandering.innovations(choice, np.eye(20)))[1], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "shape", "expected"),
    [
        (dates(36, "MS"), lambda t: 20 * (t.month == 12), {"year"}),
        (dates(16, "QE"), lambda t: 10 * (t.quarter == 2), {"year"}),
        (dates(200, "D"), lambda t: 50 * (t.day == 1), {"month"}),
        (dates(200, "D"), lambda t: 50 * t.is_month_end + WEEKDAYS[t.day_of_week], {"month", "week"}),
        (dates(900, "D"), lambda t: 9 * np.sin(t.day_of_year / 58.1) + WEEKDAYS[t.day_of_week], {"week", "year"}),
        (dates(336, "h"), lambda t: 9 * (t.hour > 17) - 9 * (t.day_of_week > 4), {"day", "week"}),
        (dates(120, "D", tz="America/Denver"), lambda t: WEEKDAYS[t.day_of_week], {"week"}),
        (
            pd.date_range("2024-03-03", periods=336, freq="h", tz="America/Denver"),
            lambda t: 30 * (t.hour == 12),
            {"day"},
        ),
        (dates(430, "D").delete(range(1, 370)), lambda t: WEEKDAYS[t.day_of_week], {"week"}),
    ],
)
def test_the_data_choose_among_the_calendars_cycles(times, shape, expected):
    x, errors = inputs(times), noise(len(times))
    y = np.asarray(shape(times)) + errors
    found = decompose(x, y, TimeAxis("t", 0, True, times.tz))
    assert names(found) == expected and np.std(found.removed(x, y) - errors) < 0.8


@pytest.mark.slow
def test_periods_are_searched_for_without_dates():
    t, plain = np.arange(672), NUMBERS
    y = 10 * np.sin(t * np.pi / 12) - 9 * (t % 168 > 119) + noise(672)
    assert names(decompose(np.c_[noise(672, 1), t / 2], y, TimeAxis("t", 1))) == {"12", "84"}
    assert decompose(t[:120, None] * 1.0, 10 * np.sin(2 * np.pi * t[:120] / 12.3) + noise(120), plain) is None


@pytest.mark.slow
@pytest.mark.parametrize("freq", ["MS", "D", None])
def test_noise_and_random_walks_have_no_cycles(freq):
    x, clock = (inputs(dates(100, freq)), DATES) if freq else (np.arange(100.0)[:, None], NUMBERS)
    kinds = [np.positive, np.exp, np.cumsum, lambda e: e.cumsum().cumsum(), lambda e: lfilter([1], [1, -0.7], e)]
    found = [decompose(x, kind(noise(100, seed)), clock) for seed, kind in enumerate(kinds * 8)]
    assert sum(each is not None for each in found) <= 1


def test_the_search_for_cycles_takes_one_thread_and_gives_the_others_back(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["internal_api"] == "openblas"}

    during = []
    monkeypatch.setattr(
        "np_lightning.timeseries.decomposition.Regression",
        lambda *given: during.append(threads()) or Regression(*given),
    )
    with threadpool_limits(2, "blas"):
        before = threads()
        decompose(np.arange(50.0)[:, None], noise(50), NUMBERS)
        assert len(during) == 1 and during[0] <= {1} and threads() == before


def test_what_another_input_explains_is_no_cycle():
    times = dates(100, "D")
    promotion = (times.day_of_week == 5) & (noise(100, 1) > -0.5)
    assert decompose(np.c_[inputs(times), promotion], 50 * promotion + noise(100), DATES) is None


def test_a_typo_neither_hides_a_cycle_nor_repeats():
    x, errors = inputs(dates(42, "D")), noise(42)
    y = np.tile(WEEKDAYS, 6) + errors + 5000 * (np.arange(42) == 9)
    left = decompose(x, y, DATES).removed(x, y) - errors
    assert np.delete(left, 9).std() < 1 and left[9] == approx(5000, abs=3)


def test_peaks_that_vary_in_size_are_no_extremes():
    times = dates(190, "D")
    x, y = inputs(times), np.zeros(190)
    y[times.day == 1] = [600, 1500, 700, 1400, 500, 1300]
    assert len(decompose(x, y, DATES).noise.times) == 190


def test_a_long_series_is_fitted_to_a_sample(monkeypatch):
    monkeypatch.setattr(decomposition, "MAX_ROWS", 100)
    monkeypatch.setattr(decomposition, "CHUNK", 64)
    x, y = inputs(dates(350, "D")), np.tile(WEEKDAYS, 50) + noise(350)
    found = decompose(x, y, DATES)
    adjusted = found.removed(x, y)
    assert len(found.noise.times) == 100 and adjusted.std() < 1.1 and found.effect(x, adjusted).mean == approx(y)


def test_cycles_may_multiply():
    times = dates(84, "MS")
    truth = (50 + 5 * np.arange(84)) * (1 + 0.8 * (times.month == 12))
    table = pd.DataFrame({"x": times, "y": truth * (1 + noise(84) / 100)})
    assert npl.predict(table[:72], x="x", y="y", horizon=12).y_mean.to_numpy() == approx(truth[72:], rel=0.04)


def test_a_cycle_is_found_in_growth_over_decades():
    times = dates(60, "QS")
    y = np.exp(np.arange(60) / 6 + 0.4 * (times.quarter == 1) + noise(60) / 5)
    found = decompose(inputs(times), y, DATES)
    assert names(found) == {"year"} and found.offset == 0


@pytest.mark.slow
def test_intervals_allow_for_a_cycle_seen_only_three_times():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"task": np.arange(40).repeat(48), "x": np.tile(dates(48, "MS"), 40)})
    table["y"] = (np.tile(rng.normal(0, 10, (40, 12)), 4) + rng.normal(size=(40, 48))).ravel()
    is_past = table.x < table.x[36]
    found = npl.predict(table[is_past], task="task", x="x", y="y", targets=table[~is_past])
    assert 0.86 < found.y.between(found.y_lower, found.y_upper).mean() < 0.96


@pytest.mark.slow
def test_the_estimator_has_the_same_cycles_in_all_its_answers():
    table = pd.DataFrame({"x": dates(21, "D", tz="Asia/Tokyo"), "y": np.tile(WEEKDAYS, 3) + noise(21)})
    ahead = npl.predict(table, x="x", y="y", horizon=14)
    regressor = pickle.loads(pickle.dumps(NPRegressor().fit(table[["x"]], table.y)))
    mean, covariance = regressor.predict(ahead[["x"]], return_cov=True)
    assert mean == approx(ahead.y_mean) and np.sqrt(covariance.diagonal()) == approx(ahead.y_std)
    assert mean == approx(np.tile(WEEKDAYS, 2), abs=2)
    sixth, seventh, eighth = (covariance.diagonal(days)[:6].mean() for days in (6, 7, 8))
    assert seventh > (sixth + eighth) / 2 + 0.15  # a weekday's error repeats
    draws = regressor.sample_y(ahead[["x"]], 40000)
    assert draws.mean(axis=1) == approx(mean, abs=0.1) and np.cov(draws) == approx(covariance, abs=0.2)


@pytest.mark.slow
def test_a_period_may_be_given(on_table):
    shape = 20 * noise(10, 1)
    table = pd.DataFrame({"x": np.arange(17), "y": np.resize(shape, 17)})  # too short for a search
    assert on_table(table, "--x=x", "--y=y", "--horizon=5", "--period=10").table.y_mean[3:].tolist() == approx(
        shape[:2], abs=1
    )
    dated = table.assign(x=dates(17, "D"))
    assert NPRegressor(period="10d").fit(dated[["x"]], dated.y).predict(dated[["x"]] + pd.Timedelta(days=30))[
        :7
    ] == approx(shape[:7], abs=1)
    for context, period, message in [(table, "0", "positive"), (table, "7D", "positive"), (dated, 7, "its unit")]:
        with pytest.raises(UsageError, match=message):
            npl.predict(context, x="x", y="y", horizon=1, period=period)
    with pytest.raises(UsageError, match="needs the weights"):
        npl.predict(table, x="x", y="y", horizon=1, period=10, model="gp-1d")
