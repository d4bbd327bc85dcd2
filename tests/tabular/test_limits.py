"""Predictions stay among the values that an output can take."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from np_lightning.errors import OutsideTraining, UsageError
from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.tables.limits import Limits, inferred_limits
from np_lightning.tabular.limited import Limited
from np_lightning.tabular.predictive import Tabulated

FALLING = pd.DataFrame({"x": range(8), "y": [7.1, 6, 5.2, 4, 2.9, 2, 1.1, 0.1]})


class Gaussians(Tabulated):
    def __init__(self, means, std):
        mean = np.array(means)[:, None]
        super().__init__(mean, 0 * mean + std, {0.05: mean - 1.645 * std, 0.95: mean + 1.645 * std})

    def sample(self, count, rows):
        return np.random.default_rng(0).normal(self.mean, self.stddev, (count, *self.mean.shape))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0] * 8 + [3, 1, 1, 2], (0, inf, True)),
        ([0, 0, 0, 0.31, 0.9, 0.32], (0, inf, False)),
        ([0.21, 0.22, 0.5, 1, 1, 1], (0, 1, False)),
        ([20.5, 20.4, 100, 100], (0, 100, False)),
        ([0, 0, 0, 1], (0, 1, True)),
        ([0, 0, 3, 1], (-inf, inf, False)),
        ([0, 1, 2, 3], (-inf, inf, False)),
        ([-1] + [0] * 20 + [1], (-inf, inf, False)),
        ([100, 100, 100], (-inf, inf, False)),
        ([], (-inf, inf, False)),
    ],
)
def test_limits_lie_where_more_values_pile_up_than_rounding_explains(values, expected):
    limits, said = inferred_limits("y", np.array(values, dtype=float))
    assert limits[:3] == expected and len(said) == limits.bind


def test_a_rounded_tail_that_ends_at_zero_by_chance_is_seldom_a_limit():
    rng = np.random.default_rng(0)
    draws = [rng.normal(0, rng.uniform(2, 8), 90).round() for _ in range(1000)]
    assert np.mean([inferred_limits("y", y - y.min())[0].bind for y in draws]) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("limits", [Limits(0, inf, False, 400), Limits(0, 1, False, 400), Limits(0, 1, True, 400)])
def test_limits_keep_the_mean_and_draws_have_the_std(limits):
    kept = Limited(Gaussians([-0.3, 0.1, 0.5, 0.97], 0.3), {0: limits})
    assert kept.mean[:, 0] == approx([0, 0.1, 0.5, 0.97], abs=0.007) and kept.icdf(0.05)[1] == 0
    assert (kept.mean > 0).all() and (kept.stddev > 0).all()
    draws = kept.sample(20_000, np.arange(4))
    assert draws.mean(axis=0) == approx(kept.mean, abs=0.01)
    assert draws.std(axis=0)[1:] == approx(kept.stddev[1:], rel=0.05)
    assert all(limits.low <= each.min() and each.max() <= limits.high for each in (kept.icdf(0.95), draws))


def test_yes_or_no_gets_a_probability():
    kept = Limited(Gaussians([0.03, 0.2, 0.99], 0.3), {0: Limits(0, 1, True, 10**6)})
    assert kept.stddev[1] == approx(0.4)
    assert [kept.icdf(share)[:, 0].tolist() for share in (0.05, 0.95)] == [[0, 0, 1], [0, 1, 1]]


@pytest.mark.slow
def test_counts_are_whole_in_every_answer():
    table = pd.DataFrame({"x": range(60), "y": np.random.default_rng(0).poisson(0.7, 60)})
    found, regressor = npl.predict(table, x="x", y="y", grid=5), NPRegressor().fit(table[["x"]], table.y)
    assert (found.y_lower == 0).all() and found.y_upper.isin([2, 3]).all()
    assert regressor.predict_quantiles(found[["x"]], [0.05, 0.95]).tolist() == found.iloc[:, -2:].to_numpy().tolist()
    mean, covariance = regressor.predict(found[["x"]], return_cov=True)
    assert mean == approx(found.y_mean) and np.sqrt(covariance.diagonal()) == approx(found.y_std)
    assert set(regressor.sample_y(found[["x"]], 50).ravel()) <= set(range(7))
    assert (npl.predict(table, x="x", y="y", grid=5, limits="none").y_lower % 1 != 0).all()


def test_a_new_label_keeps_the_limits():
    table = pd.DataFrame({"x": list("abc") * 4, "y": [0, 1, 9, 0, 0, 7, 1, 0, 8, 0, 0, 9]})
    with pytest.warns(OutsideTraining):
        found = npl.predict(table, x="x", y="y", targets=pd.DataFrame({"x": ["d"]}))
    assert found.y_lower[0] == 0 and found.y_upper[0] in range(8, 13)


@pytest.mark.slow
def test_limits_may_be_stated(on_table):
    assert npl.predict(FALLING, x="x", y="y", horizon=3).y_mean.min() < -2
    found = on_table(FALLING, "--x=x", "--y=y", "--horizon=3", "--limits", "Y=-1.5:", "--plot=out.png").table
    assert found.y_lower.min() == -1.5 and found.y_mean.tolist() == approx([-0.9, -1.5, -1.5], abs=0.2)
    for limits in ({"y": (-1.5, None)}, (-1.5, inf)):
        assert npl.predict(FALLING, x="x", y="y", horizon=3, limits=limits).y_mean.tolist() == approx(found.y_mean)
    regressor = NPRegressor(limits=(-1.5, None)).fit(FALLING[["x"]], FALLING.y)
    assert regressor.predict(found[["x"]]) == approx(found.y_mean)
    assert npl.predict(FALLING[::-1], x="x", y="y", grid=3, log="y", limits="0:7.1").y_upper.max() == 7.1


@pytest.mark.parametrize(
    ("limits", "message"),
    [("y=0:5", "has 7.1"), ("z=0:9", "not among y"), ("y=9:0", "LOW:HIGH"), ("y=0", "LOW:HIGH"), (3, "LOW:HIGH")],
)
def test_limits_that_cannot_hold_are_refused(limits, message):
    with pytest.raises(UsageError, match=message):
        npl.predict(FALLING, x="x", y="y", horizon=1, limits=limits)
