import pickle
import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import np_lightning as npl
from np_lightning.errors import OutsideTraining, UsageError
from np_lightning.integrations.sklearn import NPRegressor

X = np.random.default_rng(0).uniform(1000, 1010, (60, 1))
Y = 50 * np.sin(X[:, 0])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_estimator_checks():
    results = check_estimator(NPRegressor(), on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
    assert len(results) > 40


def test_the_regressor_works_in_a_pipeline():
    assert cross_val_score(make_pipeline(StandardScaler(), NPRegressor()), X, Y, cv=3).min() > 0.95


def test_samples_are_coherent_seeded_and_shaped_like_a_gps():
    regressor, grid = (
        NPRegressor().fit(X[:60][X[:, 0] < 1007], Y[X[:, 0] < 1007]),
        np.linspace(1008.5, 1008.7, 4)[:, None],
    )
    samples = regressor.sample_y(grid, 40, random_state=1)
    assert samples.shape == (4, 40) and np.corrcoef(samples)[0, 1] > 0.7
    np.testing.assert_equal(regressor.sample_y(grid, 40, random_state=1), samples)
    both = NPRegressor().fit(X, np.c_[Y, 2 * Y + 1])
    mean, std = both.predict(grid, return_std=True)
    np.testing.assert_allclose([mean[:, 1], std[:, 1]], [2 * mean[:, 0] + 1, 2 * std[:, 0]], rtol=1e-4)
    assert both.sample_y(grid, 3).shape == (4, 2, 3)


@pytest.mark.filterwarnings("ignore")
def test_botorch_with_no_covariance_optimises_one_point_and_refuses_a_batch():
    botorch = pytest.importorskip("botorch")
    from np_lightning.integrations.botorch import NPModel

    x = torch.tensor([0.0, 0.1, 0.2, 0.3, 0.45, 0.75, 0.9, 1.0]).double()[:, None]
    y = -(x - 0.6).square()
    model, search = (
        NPModel(x, y, "gp-1d"),
        {"bounds": torch.tensor([[0.0], [1.0]]).double(), "num_restarts": 2, "raw_samples": 32},
    )
    analytic = botorch.acquisition.LogExpectedImprovement(model, y.max())
    sampled = botorch.acquisition.qLogExpectedImprovement(model, y.max())
    for acquisition in (analytic, sampled):
        assert botorch.optim.optimize_acqf(acquisition, q=1, **search)[0].item() == pytest.approx(0.6, abs=0.08)
    assert model.posterior(x).mean.shape == (8, 1)
    with pytest.raises(botorch.exceptions.UnsupportedError, match="q > 1"):
        botorch.optim.optimize_acqf(sampled, q=2, **search)


def test_covariance_quantiles_and_samples_agree():
    noisy = Y[:20] + np.random.default_rng(1).normal(0, 5, 20)
    regressor, grid = NPRegressor().fit(X[:20], noisy), np.linspace(1009, 1011, 4)[:, None]
    (mean, std), (_, covariance) = (regressor.predict(grid, **{key: True}) for key in ("return_std", "return_cov"))
    np.testing.assert_allclose(np.diag(covariance), std**2)
    np.testing.assert_allclose(np.cov(regressor.sample_y(grid, 20_000)), covariance, atol=0.05 * covariance.max())
    low, middle, high = regressor.predict_quantiles(grid).T
    assert (low < mean - std).all() and (abs(middle - mean) < std / 2).all() and (high > mean + std).all()
    assert NPRegressor().fit(X, np.c_[Y, -Y]).predict(grid, return_cov=True)[1].shape == (4, 4, 2)
    with pytest.raises(UsageError, match="no covariance"):
        NPRegressor("gp-1d").fit(X / 1000, Y / 1000).predict(grid / 1000, return_cov=True)


@pytest.fixture
def frame():
    day, soil = np.arange(24), np.resize(["clay", "sand", "peat"], 24)
    table = pd.DataFrame({"day": pd.date_range("2025-02-20", periods=24), "soil": soil, "fed": day % 2 == 0})
    return table, day + 4.0 * (soil == "peat") - 2 * table.fed


def test_a_frame_may_hold_dates_in_any_unit_categories_and_answers(frame):
    table, y = frame
    regressor = pickle.loads(pickle.dumps(NPRegressor().fit(table, y)))
    assert regressor.feature_names_in_.tolist() == list(table)
    for other in (
        table.astype({"day": "datetime64[s]", "soil": "category"}),
        table.assign(day=table.day.dt.date, fed=table.fed.map({True: "Yes", False: "no"})),
    ):
        assert regressor.predict(other) == pytest.approx(y, abs=0.1)
    with pytest.warns(OutsideTraining, match="never has 'loam' in the column 'soil'"):
        regressor.predict(table.assign(soil="loam"))


def test_a_pickle_names_no_class_but_the_estimator(frame):
    for regressor in (NPRegressor().fit(*frame), NPRegressor(npl.load("kernel")).fit(X, Y)):
        modules = set(re.findall(rb"cnp_lightning[\w.]+\n", pickle.dumps(regressor, protocol=2)))
        assert modules == {b"cnp_lightning.integrations.sklearn\n"}
    np.testing.assert_equal(pickle.loads(pickle.dumps(regressor)).predict(X), regressor.predict(X))


def test_a_frames_faults_name_their_column(frame):
    table, y = frame
    with pytest.raises(UsageError, match="'day' of X has missing"):
        NPRegressor().fit(table.assign(day=table.day.mask(y == 1)), y)
    with pytest.raises(UsageError, match="'day' holds times with no zone in the context, and times with a zone"):
        NPRegressor().fit(table, y).predict(table.assign(day=table.day.dt.tz_localize("UTC")))
    with pytest.raises(UsageError, match="'name' holds 70 categories"):
        NPRegressor().fit(pd.DataFrame({"name": [f"n{i}" for i in range(70)]}), np.arange(70))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_botorch_gets_noiseless_joint_posteriors_of_several_outputs():
    botorch = pytest.importorskip("botorch")
    from np_lightning.integrations.botorch import NPModel

    x = torch.linspace(0, 1, 16).double()[:, None]
    y = (9 * x).sin() + 0.1 * torch.randn_like(x)
    model, bounds = pickle.loads(pickle.dumps(NPModel(x, y))), torch.tensor([[0.0], [1.0]]).double()
    latent, noisy, told = (model.posterior(x, observation_noise=each).variance for each in (False, True, 0 * y + 2))
    assert (latent < 0.7 * noisy).all() and torch.allclose(told, latent + 2)
    acquisition = botorch.acquisition.qLogNoisyExpectedImprovement(model, x)
    batch, _ = botorch.optim.optimize_acqf(acquisition, bounds, 2, 2, raw_samples=32, options={"maxiter": 10})
    twice, both_peaks = acquisition(torch.tensor([[0.175, 0.175], [0.175, 0.873]]).double()[..., None])
    assert ((9 * batch).sin() > 0.9).all() and both_peaks > twice

    both = NPModel(x, torch.cat([y, -y], dim=-1)).posterior(x.view(2, 8, 1))
    torch.testing.assert_close(both.mean[..., 0].flatten(), model.posterior(x).mean[:, 0])
    torch.testing.assert_close(both.mean[..., 1], -both.mean[..., 0], atol=0.05, rtol=0)
    assert both.rsample(torch.Size([3])).shape == (3, 2, 8, 2)
