"""``predict``, ``suggest`` and ``NPRegressor`` give one answer, on tables of every kind that a seed draws."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.models import TNPD, PooledNP
from np_lightning.tabular.options import predicting
from tests.helpers import small

pytestmark = pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining")

#: From a signal within about -1 to 1: the values, and the limits that they have.
OUTPUTS = {
    "real": (lambda rng, signal: signal + rng.normal(0, 0.2, len(signal)), (-np.inf, np.inf)),
    "positive": (lambda rng, signal: rng.lognormal(signal, 0.2), (-np.inf, np.inf)),
    "amounts": (lambda rng, signal: (signal + rng.normal(0, 0.3, len(signal))).clip(0), (0, np.inf)),
    "counts": (lambda rng, signal: rng.poisson(np.exp(signal - 0.7)), (0, np.inf)),
    "shares": (lambda rng, signal: (0.6 + signal + rng.normal(0, 0.2, len(signal))).clip(0, 1), (0, 1)),
    "yes or no": (lambda rng, signal: rng.random(len(signal)) < 0.5 + signal / 3, (0, 1)),
}
SHARES, DRAWS = [0.05, 0.5, 0.95], 5000


def drawn(seed):
    """A table, targets beyond its end, its options, and its output's limits. Every kind of output comes in turn."""
    rng, kind = np.random.default_rng(seed), list(OUTPUTS)[seed % len(OUTPUTS)]
    model = ["kernel", "kernel", small(PooledNP, dim_x=2).eval(), small(TNPD, dim_x=2).eval()][seed // len(OUTPUTS)]
    t, has_dates, has_season, has_labels = np.arange(60), *(rng.random(3) < 0.6) & (model == "kernel")
    table = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=60) if has_dates else t / 30})
    table["other"] = rng.choice(["a", "b", "c"], 60) if has_labels else rng.random(60)
    signal = 0.4 * np.sin(t / 9) + 0.6 * (np.cos(2 * np.pi * t / 7) if has_season else np.cos(t / 5))
    table["y"] = OUTPUTS[kind][0](rng, signal).astype(float)
    targets = table[56:][["t", "other"]].reset_index(drop=True)
    if has_labels:
        targets.loc[3, "other"] = "new"
    return table[:56], targets, {"x": "t,other", "y": "y", "model": model}, kind


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4 * len(OUTPUTS)))
def test_the_three_ways_in_agree(seed):
    table, targets, options, kind = drawn(seed)
    low, high = OUTPUTS[kind][1]
    found = npl.predict(table, targets=targets, **options)
    regressor = NPRegressor(options["model"]).fit(table[["t", "other"]], table.y)
    (mean, std), quantiles = regressor.predict(targets, return_std=True), regressor.predict_quantiles(targets, SHARES)
    columns = found[["y_mean", "y_std", "y_lower", "y_upper"]].to_numpy()
    assert np.c_[mean, std, quantiles[:, [0, 2]]] == approx(columns, rel=1e-4, abs=1e-6)
    assert regressor.assumptions_ == found.attrs["assumptions"]
    proposed = npl.suggest(table, candidates=targets, maximize=True, log="none", **options)
    assert proposed.to_numpy()[0, 2:] == approx(columns[targets.t == proposed.t[0]][0], rel=1e-4, abs=1e-6)

    assert (np.diff(quantiles) >= 0).all() and low <= quantiles.min() and quantiles.max() <= high
    draws = regressor.sample_y(targets[:1] if isinstance(options["model"], TNPD) else targets, DRAWS)
    assert low <= draws.min() and draws.max() <= high
    assert (np.abs(draws.mean(axis=1) - mean[: len(draws)]) < 0.15 * std[: len(draws)]).all()
    assert draws.std(axis=1) == approx(std[: len(draws)], rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 7, 13])
def test_on_a_log_scale_draws_and_the_covariance_agree_with_the_std(seed):
    table, targets, options, _ = drawn(seed)
    found = npl.predict(table, targets=targets, log="y", **options)
    proposed = npl.suggest(table, candidates=targets, maximize=True, log="y", **options)
    assert proposed.y_std[0] == approx(found.y_std[targets.t == proposed.t[0]].item(), rel=1e-4)
    with predicting(options | {"context": table, "log": "y", "device": "cpu", "threads": None}) as predictor:
        predictive = predictor.predict(targets)
        draws = predictive.sample(DRAWS, np.arange(4))[..., 0]
        variances = predictive.covariance(np.arange(4)[None])[0, 0].diagonal()
    assert draws.min() > 0 and (found.y_lower > 0).all() and (found.y_lower < found.y_upper).all()
    assert draws.std(axis=0) == approx(found.y_std.to_numpy(), rel=0.2)
    assert np.sqrt(variances) == approx(found.y_std.to_numpy(), rel=0.05)
