"""The weights gp-1d-joint, and through them what a model with the likelihood low_rank can serve."""

import numpy as np
import pandas as pd
import pytest
import torch

import np_lightning
from np_lightning.data import GPDataModule
from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.mixture import covariance_of

WEIGHTS = "gp-1d-joint"
X = np.array([-1.9, -1.7, -1.5, -0.4, -0.3, -0.2, 0.8, 1.7, 1.9])[:, None]
Y = 0.5 * np.sin(3 * X[:, 0])


@torch.no_grad()
def test_its_joint_score_is_near_the_exact_gps_and_its_noise_near_the_true_one():
    model, data = np_lightning.load(WEIGHTS), GPDataModule()
    batches = [data.batch("val", index) for index in range(6)]
    score = np.mean([model(batch).log_prob(batch.yt).mean() / batch.yt.shape[1] for batch in batches])
    exact = data.baselines("val", 6)
    assert exact["exact_gp_joint"] - 0.2 < score < exact["exact_gp_joint"]
    at_context = model.condition(batches[0].xc, batches[0].yc)(batches[0].xc)
    noise = covariance_of(at_context, True, 1) - covariance_of(at_context, False, 1)
    assert noise.sqrt().median() == pytest.approx(0.02, abs=0.004)


def test_sample_y_is_coherent_seeded_and_agrees_with_the_covariance():
    regressor, grid = NPRegressor(WEIGHTS).fit(X, Y), np.array([[-1.0], [-0.95], [0.3], [1.2]])
    draws, (_, covariance) = regressor.sample_y(grid, 20_000, random_state=1), regressor.predict(grid, return_cov=True)
    np.testing.assert_allclose(np.cov(draws), covariance, atol=0.05 * covariance.max())
    np.testing.assert_equal(regressor.sample_y(grid, 20_000, random_state=1), draws)
    assert np.corrcoef(draws)[0, 1] > 0.9 and abs(np.corrcoef(draws)[0, 3]) < 0.2


def test_a_batch_of_suggestions_spreads_out():
    done, candidates = pd.DataFrame({"x": X[:, 0], "y": Y}), pd.DataFrame({"x": np.linspace(-1.99, 1.99, 200)})
    batch = np_lightning.suggest(done, x="x", y="y", maximize=True, count=3, candidates=candidates, model=WEIGHTS)
    assert np.diff(np.sort(batch.x)).min() > 0.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_botorch_optimises_a_batch_of_distinct_points():
    botorch = pytest.importorskip("botorch")
    from np_lightning.integrations.botorch import NPModel

    torch.manual_seed(0)
    x, y = torch.from_numpy(X), torch.from_numpy(Y)[:, None]
    model = NPModel(x, y, WEIGHTS)
    assert (model.posterior(x).variance < model.posterior(x, observation_noise=True).variance).all()
    acquisition = botorch.acquisition.qLogExpectedImprovement(model, y.max())
    search = {"num_restarts": 2, "raw_samples": 32, "options": {"maxiter": 15}}
    points, _ = botorch.optim.optimize_acqf(acquisition, torch.tensor([[-2.0], [2.0]]).double(), q=3, **search)
    assert points.flatten().sort().values.diff().min() > 0.1
