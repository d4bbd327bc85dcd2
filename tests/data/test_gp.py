import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from np_lightning.data import GPDataModule
from np_lightning.data.base import draw_sizes
from np_lightning.data.gp_prior import GPPrior


@pytest.mark.parametrize(
    ("kernel", "marginal", "joint"), [("rbf", 1.53, 1.81), ("matern52", 1.12, 1.39), ("periodic", 1.18, 1.49)]
)
def test_the_exact_gp_reaches_its_known_ceilings(kernel, marginal, joint):
    # The mean over one test set of 3,000 batches has a standard error of about 0.012.
    scores = GPDataModule().baselines(kernel, 3000)
    assert scores == pytest.approx({"exact_gp": marginal, "exact_gp_joint": joint}, abs=0.03)


@pytest.mark.parametrize(
    ("name", "dim_x", "kernel"),
    [
        ("rbf", 3, kernels.RBF(0.4)),
        ("matern52", 2, kernels.Matern(0.4, nu=2.5)),
        ("periodic", 1, kernels.ExpSineSquared(0.4, 0.3)),
    ],
)
def test_posteriors_equal_scikit_learns(name, dim_x, kernel):
    gps = GPPrior((0.4, 0.4), (0.7, 0.7), (0.3, 0.3)).draw(name, 1, np.random.default_rng(0))
    xc, yc, xt = (torch.rand(1, 6, size).double() for size in (dim_x, 1, dim_x))
    other = GaussianProcessRegressor(0.49 * kernel + kernels.WhiteKernel(0.02**2), alpha=0, optimizer=None)
    mean, std = other.fit(xc[0], yc[0, :, 0]).predict(xt[0], return_std=True)
    ours = gps.posterior(xc, yc, xt)
    np.testing.assert_allclose([ours.mean.flatten(), ours.stddev.flatten()], [mean, std], atol=1e-5)


def test_a_batch_depends_on_seed_stream_and_index_alone():
    def first(seed, stream, index):
        data = GPDataModule(dim_x=2)
        data.seed = seed
        return data.batch(stream, index).yc[0, 0].item()

    assert first(0, "train", 5) == first(0, "train", 5)
    assert len({first(0, "train", 5), first(1, "train", 5), first(0, "train", 6), first(0, "val", 5)}) == 4
    assert first(0, "rbf", 5) == first(1, "rbf", 5) != first(0, "val", 5)


def test_sizes_cover_the_protocols_ranges():
    rng = np.random.default_rng(0)
    n, m = np.array([draw_sizes(50, rng) for _ in range(20_000)]).T
    assert (n.min(), n.max(), m.min(), m.max(), (n + m).max()) == (3, 46, 3, 46, 49)
