import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import np_lightning as npl
from np_lightning.errors import UsageError
from np_lightning.models.weights import shared_model
from np_lightning.proposals.acquisition import _Batch
from np_lightning.proposals.search_space import spans_decades, totals_in
from np_lightning.tabular.conditioning import ConditionedBatch, ModelPredictive, Series

pytestmark = pytest.mark.slow


@pytest.fixture
def done():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"heat": rng.integers(20, 90, 24), "dose": rng.random(24), "base": np.resize(["A", "B", "C"], 24)}
    )
    return table.assign(y=-(((table.heat - 60) / 30) ** 2) - 4 * (table.dose - 0.3) ** 2 + (table.base == "B"))


def test_suggestions_are_new_distinct_promising_and_within_bounds(on_table, done):
    options = ("--x=heat,dose,base", "--y=y", "--count=3")
    table = on_table(done, *options, "--maximize", command="suggest").table
    assert table.base[0] == "B" and (table.heat[0], 100 * table.dose[0]) == approx((60, 30), abs=10)
    assert not pd.concat([done, table]).duplicated(["heat", "dose", "base"]).any() and (table.heat % 1 == 0).all()
    table = on_table(done, *options, "--minimize", "--bounds", "heat=30:50", "DOSE=0.1:0.9", command="suggest").table
    assert table.heat.between(30, 50).all() and table.dose.between(0.1, 0.9).all() and table.y_mean[0] < -1.5


def test_candidates_keep_their_columns_and_finished_or_pending_ones_are_passed_over(on_table, done):
    pending = pd.DataFrame({"heat": [60], "dose": 0.3, "base": "B"})
    new = pd.DataFrame({"heat": [61, 61, 20], "dose": 0.3, "base": "B", "vial": ["v1", "v1", "v2"]})
    done = pd.concat([done, pending])
    given = {"command": "suggest", "targets": pd.concat([done.drop(columns="y"), new])}
    options = ("--x=heat,dose,base", "--y=y", "--maximize")
    assert on_table(done, *options, "--count=2", **given).table.vial.tolist() == ["v1", "v2"]
    assert "Only 2 untried" in on_table(done, *options, "--count=3", **given).error


def test_suggest_says_what_it_needs(on_table, done):
    def error(*options):
        return on_table(done, "--x=heat", "--y=y", *options, command="suggest").error

    assert "--maximize or --minimize" in error()
    assert "COLUMN=LOW:HIGH" in error("--maximize", "--bounds=heat=9:1")
    assert "Did you mean 'heat'" in error("--maximize", "--bounds=hea=1:9")
    assert "--count 1" in error("--maximize", "--model=gp-1d", "--count=2")


@torch.no_grad()
def test_a_points_gain_is_what_it_adds_to_the_expected_best_of_the_batch():
    x, points = np.array([[0.0], [0.15], [0.3], [0.7], [0.85], [1]]), np.linspace(0.35, 0.65, 7)[:, None]
    y = np.sin(3 * x) + np.random.default_rng(0).normal(0, 0.1, x.shape)
    conditioned = ConditionedBatch(shared_model("kernel"), [Series(0, [0], np.arange(6), x, y)])
    batch = _Batch(ModelPredictive(conditioned, np.r_[points, x], [np.arange(13)], 1, ()), 7, sign=1)
    so_far, joint = batch.best[0].item(), conditioned.predict(torch.tensor(points[None]))
    batch.add(0)
    batch.add(6)
    draws = np.random.default_rng(0).multivariate_normal(
        joint.mean[0, :, 0].numpy(), joint.covariance(False)[0, 0].numpy(), 400_000
    )
    gains = (draws - draws[:, [0, 6]].max(axis=1, keepdims=True).clip(so_far)).clip(0).mean(axis=0)
    assert batch.log_acquisition().exp().numpy() / len(batch.best) == approx(gains, abs=0.15 * gains.max())


def test_runs_under_way_take_their_place_in_the_batch():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": [0, 0.1, 0.2, 0.8, 0.9, 1]}).eval("y = sin(3 * x)")
    options = {"x": "x", "y": "y", "maximize": True}
    table["y"] += rng.normal(0, 0.1, 6)
    first, second = npl.suggest(table, count=2, **options).x
    following = npl.suggest(pd.concat([table, pd.DataFrame({"x": [first]})]), **options).x[0]
    assert following == approx(second, abs=0.02) and abs(second - first) > 0.05


def test_parts_keep_their_total_and_other_inputs_have_none():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.dirichlet([2] * 3, 12).round(3), columns=list("abc")).assign(heat=rng.random(12))
    options = {"x": "a,heat,b,c", "y": "y", "maximize": True, "count": 3}
    found = npl.suggest(table.assign(y=table.a + table.heat), bounds={"a": (0.1, 0.9), "b": (0, 1)}, **options)
    assert (found.a + found.b + found.c).tolist() == approx([1] * 3, abs=1e-9) and found.a.between(0.1, 0.9).all()
    with pytest.raises(UsageError, match="a, b, c add up to 1"):
        npl.suggest(table.assign(y=table.a), bounds={"a": (2, 3)}, **options)
    for _ in range(10):
        assert totals_in(pd.DataFrame(rng.integers(0, 60, (8, 5)).astype(float))) == {}


def test_doses_from_a_control_up_to_thousands_are_searched_on_a_log_scale():
    dose = np.r_[0, np.geomspace(0.01, 1000, 11)]
    table = pd.DataFrame({"dose": dose, "y": np.exp(-(np.log10(dose / 0.2 + 1e-9) ** 2))})
    assert 0.12 < npl.suggest(table, x="dose", y="y", maximize=True).dose[0] < 0.3
    assert not spans_decades(pd.Series(np.linspace(0.001, 1, 12)))


@pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining")
def test_a_long_batch_does_not_gamble_beside_a_failed_run():
    x = np.linspace(0, 1, 21)
    table = pd.DataFrame({"x": x, "cost": np.where(x == 1, 1000, 2 - x + np.random.default_rng(0).normal(0, 0.01, 21))})
    found = npl.suggest(table, x="x", y="cost", minimize=True, count=8)
    assert found.cost_mean.max() < 4 and found.x.max() < 0.96
