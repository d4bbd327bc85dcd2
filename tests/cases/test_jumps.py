"""Level shifts, an odd last row, and noise that returns to its level."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.signal import lfilter

import np_lightning as npl
from np_lightning.errors import OutsideTraining
from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.tables.description import TimeAxis
from np_lightning.timeseries.decomposition import decompose
from np_lightning.timeseries.jumps import jumps_in
from np_lightning.timeseries.stationary import Stationary
from tests.cases.makers import dates, noise, rng, said, saved


def flow(rows_since, seed=0):
    return pd.DataFrame(
        {"minute": range(140), "flow": 20 - 8 * (np.arange(140) >= 140 - rows_since) + noise(140, 0.1, seed)}
    )


@pytest.mark.slow
@pytest.mark.parametrize("rows_since", [2, 6, 15])
def test_a_fresh_level_goes_on_as_a_level(rows_since):
    found = npl.predict(saved(flow(rows_since, rows_since)), x="minute", y="flow", horizon=5)
    assert found.flow_mean.tolist() == approx([12] * 5, abs=0.5) and found.flow_std.max() < 0.3
    assert f"line {142 - rows_since}" in said(found, "level shifts")


@pytest.mark.parametrize(("rows", "seed"), [(300, 10), (300, 70), (40, 20), (100, 90)])
def test_a_late_jump_brings_no_false_season_and_no_false_shift_with_it(rows, seed):
    """In the first two a season can be fitted to the jump, and in the others a change of the noise stands out too."""
    draw, t = np.random.default_rng([rows, 1000 + seed]), np.arange(float(rows))
    start = rows - draw.integers(2, 5)
    y = 100 + draw.choice([-1, 1]) * draw.uniform(20, 90) * (t >= start) + draw.normal(size=rows)
    found = decompose(t[:, None], y, TimeAxis("step"))
    assert [shift.row for shift in found.shifts] == [start] and not found.seasons


def test_three_quiet_rows_after_a_fall_do_not_prove_that_the_noise_fell_too():
    table = pd.DataFrame({"minute": range(100), "flow": np.r_[100 + noise(97, 1), 30.2, 29.9, 30]})
    # In proportion to the level the std would be 0.35, with the level's own error, and unchanged it would be 1.15.
    assert npl.predict(table, x="minute", y="flow", horizon=3).flow_std.between(0.4, 1.2).all()


def test_a_gap_that_holds_the_shift_allows_for_both_levels():
    targets = pd.DataFrame({"minute": [50, 100, 120]})
    found = npl.predict(flow(40).drop([99, 100, 101]), x="minute", y="flow", targets=targets)
    assert found.flow_mean.tolist() == approx([20, 16, 12], abs=0.1)
    assert [found.flow_lower[1], found.flow_upper[1]] == approx([12, 20], abs=0.3)


@pytest.mark.slow
def test_an_unfinished_month_may_or_may_not_be_a_new_level():
    truth = 1100 + 3 * np.arange(62) + 90 * np.sin(2 * np.pi * np.arange(62) / 12)
    table = pd.DataFrame({"month": dates(56, "MS"), "sales": np.r_[truth[:55] + noise(55, 8), 376]})
    with pytest.warns(OutsideTraining, match="last row.*line 57"):
        found = npl.predict(saved(table), x="month", y="sales", horizon=6)
    with pytest.warns(OutsideTraining, match="last row"):
        regressor = NPRegressor().fit(table[["month"]], table.sales)
    assert (
        found.sales_mean.between(376, truth[56:]).all()
        and found.sales_lower.between(0, 386 + truth[56:] - truth[55]).all()
    )
    assert (truth[56:] < found.sales_upper + 10).all()
    draws, (_, covariance) = (
        regressor.sample_y(found[["month"]], 2000),
        regressor.predict(found[["month"]], return_cov=True),
    )
    assert (draws.sum(axis=0) > 6 * 800).mean() == approx(0.5, abs=0.05) and np.cov(draws) == approx(
        covariance, rel=0.05
    )


def test_heavy_tails_and_rain_are_seldom_taken_for_shifts():
    t = np.arange(100.0)
    for draw in (lambda own: own.standard_t(3, 100), lambda own: own.exponential(1, 100) * (own.random(100) < 0.2)):
        assert np.mean([len(jumps_in(t, draw(rng(seed)), 1)[0]) > 0 for seed in range(100)]) < 0.05


@pytest.mark.slow
def test_the_total_of_noise_that_returns_to_its_level():
    orders = 100 + lfilter([1], [1, -0.7], noise(350, 6))[50:]
    regressor, ahead = (
        NPRegressor().fit(pd.DataFrame({"day": dates(300)}), orders),
        pd.DataFrame({"day": dates(328)[300:]}),
    )
    (mean, std), (_, covariance) = regressor.predict(ahead, return_std=True), regressor.predict(ahead, return_cov=True)
    assert mean[-1] == approx(100, abs=2.5) and std[-1] == approx(8.4, rel=0.2) and std[0] == approx(6, rel=0.15)
    assert regressor.sample_y(ahead, 1000).sum(axis=0).std() == approx(covariance.sum() ** 0.5, rel=0.1)
    assert covariance.sum() ** 0.5 == approx(110, rel=0.3) and covariance.diagonal() == approx(std**2, rel=1e-3)


def test_a_walk_or_a_trend_does_not_return():
    for y in (noise(200).cumsum(), 0.05 * np.arange(200) + noise(200)):
        assert Stationary(np.arange(200.0), y).chance < 0.05
