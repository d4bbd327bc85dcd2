import numpy as np
import pytest
import torch
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from np_lightning.checkpoint_format import describe
from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.models import GeneralISANP

X = np.random.default_rng(0).uniform(1000, 1010, (60, 1))
Y = 50 * np.sin(X[:, 0])


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_estimator_checks():
    # The checks pass up to 10 features and `general` takes 3, so they run on wider, untrained weights.
    model = GeneralISANP(dim_x=10, num_layers=1).double()
    checkpoint = {"state_dict": model.state_dict()}
    describe(checkpoint, model, None)
    torch.save(checkpoint, "wide.ckpt")
    results = check_estimator(NPRegressor("wide.ckpt"), on_fail=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert list(failed) == ["check_regressors_train"], failed  # it asks for a good score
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
def test_botorch_optimises_one_point_and_refuses_a_batch():
    botorch = pytest.importorskip("botorch")
    from np_lightning.integrations.botorch import NPModel

    x = torch.tensor([0.0, 0.1, 0.2, 0.3, 0.45, 0.75, 0.9, 1.0]).double()[:, None]
    y = -(x - 0.6).square()
    model, search = (
        NPModel(x, y),
        {"bounds": torch.tensor([[0.0], [1.0]]).double(), "num_restarts": 2, "raw_samples": 32},
    )
    analytic = botorch.acquisition.LogExpectedImprovement(model, y.max())
    sampled = botorch.acquisition.qLogExpectedImprovement(model, y.max())
    for acquisition in (analytic, sampled):
        assert botorch.optim.optimize_acqf(acquisition, q=1, **search)[0].item() == pytest.approx(0.6, abs=0.08)
    assert model.posterior(x).mean.shape == (8, 1)
    with pytest.raises(botorch.exceptions.UnsupportedError, match="q > 1"):
        botorch.optim.optimize_acqf(sampled, q=2, **search)
