import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from np_lightning.data import CelebADataModule, EMNISTDataModule, GPDataModule, WheelDataModule
from np_lightning.data.base import draw_sizes
from np_lightning.data.emnist import OFFICIAL_COUNTS
from np_lightning.models import CNP
from np_lightning.priors.gp import GPPrior


@pytest.mark.slow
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


class Squared(GPDataModule):
    def make_batch(self, stream, index, rng):
        batch = super().make_batch(stream, index, rng)
        return batch._replace(yc=batch.yc.square(), yt=batch.yt.square())


class Squaring:
    def batch(self, stream, index):
        return (batch := super().batch(stream, index))._replace(yc=batch.yc.square(), yt=batch.yt.square())


@pytest.mark.parametrize("cls", [Squared, type("Child", (Squared,), {}), type("Mixed", (Squaring, GPDataModule), {})])
def test_a_subclass_that_changes_the_data_inherits_no_claim_about_it(cls):
    data = cls(exact_targets=True)
    assert data.batch("train", 0).yt_mean is None
    assert data.baselines("rbf", 1) == {} and data.exact_prediction("rbf", 0) is None
    assert data.stretched_batch(np.random.default_rng(0), 5) is None
    assert data.source()["name"] == f"{cls.__name__}, from GP draws" and not data.source()["official"]
    curves = data.preview(CNP(width=8).requires_grad_(False).condition)["examples"]
    assert all(min(curve["yc"]) >= 0 and "exact_mean" not in curve for curve in curves)


def test_a_subclass_keeps_the_claims_that_still_hold_or_that_it_makes_itself():
    class Shorter(GPDataModule):
        def num_batches(self, stream):
            return 2

    class Vouching(Squared):
        def baselines(self, stream, num_batches):
            return {"mine": 1.0}

    data = Shorter(exact_targets=True)
    assert data.batch("train", 0).yt_mean is not None and data.source()["official"]
    assert data.baselines("rbf", 1) == GPDataModule().baselines("rbf", 1)
    assert Vouching().baselines("rbf", 1) == {"mine": 1.0}


def test_the_claims_of_any_other_task_stop_at_such_a_subclass_too():
    wheel = type("Wheel", (Squaring, WheelDataModule), {})(denoise_context=True)
    assert wheel.batch("train", 0).yc_clean is None and not wheel.source()["official"]
    assert type("Faces", (Squaring, CelebADataModule), {})().preview(None) is None

    class Inverted(EMNISTDataModule):
        def load(self):
            return {name: each._replace(pixels=255 - each.pixels) for name, each in super().load().items()}

    (letters := Inverted()).counts = OFFICIAL_COUNTS
    assert not letters.source()["official"] and Inverted.preview is EMNISTDataModule.preview
