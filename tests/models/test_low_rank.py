"""The likelihood low_rank: its distribution against dense linear algebra, and its head in each kind of model."""

import math

import numpy as np
import pytest
import torch
from scipy import special, stats

import np_lightning
from np_lightning import models
from np_lightning.distributions import LowRankMixture
from np_lightning.errors import UsageError
from np_lightning.mixture import covariance_of
from np_lightning.models import queries
from np_lightning.settings.new_head import with_likelihood
from np_lightning.settings.plan import make_plan
from np_lightning.storage.units import Units
from np_lightning.testing import check_model
from tests.helpers import small

HEAD = "low_rank(6, 2)"
COMPONENTS, TASKS, TARGETS, OUTPUTS = 3, 2, 4, 2


def made_up(rank, mask=None):
    torch.manual_seed(0)
    shape = (COMPONENTS, TASKS, TARGETS, OUTPUTS)
    loc, factors = torch.randn(shape).double(), torch.randn(*shape, rank).double()
    return LowRankMixture(loc, factors, 0.1 + torch.rand(shape).double(), mask)


def dense(prediction, task):
    """Each component's mean [M dy] and covariance."""
    parts = (part[:, task].flatten(1, 2).numpy() for part in (prediction.loc, prediction.factors, prediction.noise))
    return [(loc, factors @ factors.T + np.diag(noise**2)) for loc, factors, noise in zip(*parts, strict=True)]


def dense_moments(prediction, task):
    means, covariances = map(np.array, zip(*dense(prediction, task), strict=True))
    return means.mean(axis=0), covariances.mean(axis=0) + np.cov(means.T, bias=True)


def points(dim_y=1, count=7):
    x = torch.rand(2, 5 + count, 1, generator=torch.Generator().manual_seed(0)).double() * 4 - 2
    return x[:, :5], x[:, :5].sin().repeat(1, 1, dim_y), x[:, 5:]


@pytest.mark.parametrize("rank", [3, 12], ids=["more values than factors", "fewer"])
def test_the_score_is_that_of_the_dense_gaussians_over_the_observed_values(rank):
    mask = torch.tensor([[True] * 4, [True, False, True, True]])
    prediction, y = made_up(rank, mask), torch.randn(TASKS, TARGETS, OUTPUTS).double()
    y[0, 2, 1] = y[1, 0, 0] = torch.nan
    for task, found in enumerate(prediction.log_prob(y)):
        seen, values = (~y[task].isnan() & mask[task, :, None]).flatten().numpy(), y[task].flatten().numpy()
        normals = [stats.multivariate_normal(m[seen], c[np.ix_(seen, seen)]) for m, c in dense(prediction, task)]
        expected = special.logsumexp([each.logpdf(values[seen]) for each in normals]) - math.log(COMPONENTS)
        assert found.item() == pytest.approx(expected, rel=1e-12)
    assert prediction.log_prob(torch.full_like(y, torch.nan)).abs().max() < 1e-12


def test_moments_quantiles_and_covariances_are_the_dense_ones():
    prediction = made_up(3)
    mean, covariance = dense_moments(prediction, 1)
    np.testing.assert_allclose(prediction.mean[1].flatten(), mean)
    np.testing.assert_allclose(prediction.variance[1].flatten(), covariance.diagonal())
    quantile = prediction.icdf(0.9)
    shares = [stats.norm(m, c.diagonal() ** 0.5).cdf(quantile[1].flatten()) for m, c in dense(prediction, 1)]
    np.testing.assert_allclose([np.mean(shares, axis=0), prediction.cdf(quantile)[1].flatten()], 0.9)

    noisy, clean = covariance_of(prediction), covariance_of(prediction, noise=False)
    np.testing.assert_allclose(noisy[1], [covariance[::2, ::2], covariance[1::2, 1::2]])
    torch.testing.assert_close(noisy - clean, prediction.noise.square().mean(dim=0).mT.diag_embed())
    blocks = torch.stack([noisy[..., :2, :2], noisy[..., 2:, 2:]], dim=2)
    torch.testing.assert_close(covariance_of(prediction, block=2), blocks)


def test_draws_have_the_dense_moments_across_targets_and_outputs():
    prediction = made_up(3)
    (mean, covariance), draws = dense_moments(prediction, 1), prediction.sample((40_000,))[:, 1].flatten(1)
    np.testing.assert_allclose(draws.mean(dim=0), mean, atol=0.05)
    np.testing.assert_allclose(draws.T.cov(), covariance, atol=0.15)


@pytest.mark.parametrize("count", [4, 200])
def test_a_noiseless_prediction_is_scored_and_a_diverged_one_is_nan(count):
    ones = torch.ones(1, 2, count, 1)
    factors = ones[..., None].repeat(1, 1, 1, 1, 8)
    factors[0, 1, 0] = torch.nan
    found = LowRankMixture(ones, factors, 1e-30 * ones).log_prob(ones[0])
    assert found[0].isfinite() and found[1].isnan()


def test_scoring_and_drawing_need_no_matrix_over_all_targets():
    ones = torch.ones(1, 1, 300_000, 1)  # whose dense covariance would take 720 GB
    prediction = LowRankMixture(ones, torch.randn(*ones.shape, 2), ones)
    assert prediction.log_prob(prediction.sample()).item() / ones.numel() == pytest.approx(-1.419, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "cls", [models.CNP, models.ANP, models.TNPD, models.ISANP, models.ConvCNP, models.LatticeISANP, models.StreamISANP]
)
def test_a_model_with_the_head_keeps_the_contract_and_is_joint(cls):
    model = small(cls, dim_x=1 if cls is models.ConvCNP else 2, dim_y=2, likelihood=HEAD, accepts_missing=True)
    check_model(model)
    assert model.joint and not small(cls).joint


@pytest.mark.parametrize("cls", [models.TNPND, models.TNPA, models.BNP, models.GeneralISANP])
def test_a_model_that_cannot_take_it_says_so(cls):
    with pytest.raises(UsageError, match="cannot take the likelihood low_rank"):
        small(cls, likelihood="low_rank")


def test_a_bare_low_rank_follows_num_components_and_waves_need_an_even_rank():
    assert small(models.LocalISANP, likelihood="low_rank", num_components=3).head.likelihood.num_components == 3
    with pytest.raises(UsageError, match="even rank"):
        small(models.CNP, likelihood="low_rank(5)")


@pytest.mark.parametrize("cls", [models.LocalISANP, models.NP])
def test_asking_for_fewer_targets_is_leaving_the_others_unobserved(cls):
    xc, yc, xt = points(dim_y=2)
    predict, y = small(cls, dim_y=2, likelihood=HEAD).double().condition(xc, yc), torch.randn(2, 7, 2).double()
    y[:, 3:] = torch.nan
    torch.testing.assert_close(predict(xt).log_prob(y), predict(xt[:, :3]).log_prob(y[:, :3]))


def test_the_waves_leave_a_model_translation_equivariant():
    (xc, yc, xt), model = points(), small(models.LatticeISANP, likelihood=HEAD)
    here, there = (covariance_of(model.condition(xc + shift, yc)(xt + shift)) for shift in (0, 1e9 + 0.3))
    torch.testing.assert_close(here, there, atol=1e-4, rtol=1e-4)


def test_a_drawn_function_keeps_its_values_and_has_the_predictions_moments_in_a_tables_units(monkeypatch):
    (xc, yc, xt), model = points(), small(models.LocalISANP, likelihood=HEAD).double()
    model.units = Units([0.0], [1.0], [5.0], [3.0])
    torch.manual_seed(0)
    paths, prediction = model.sample_paths(xc, yc, 20_000), model.condition(xc, yc)(xt)
    whole = paths(xt.requires_grad_())
    assert torch.autograd.grad(whole[0].sum(), xt)[0].abs().min() > 0
    monkeypatch.setattr(queries, "MAX_TARGETS", 4)
    torch.testing.assert_close(paths(xt[:, 2:].flip(1)), whole[:, :, 2:].flip(2))
    for draws, noise in ((whole, False), (model.sample_functions(xc, yc, xt, 20_000), True)):
        expected = covariance_of(prediction, noise)[1, 0]
        torch.testing.assert_close(draws.mean(dim=0), prediction.mean, atol=0.1, rtol=0)
        torch.testing.assert_close(draws[:, 1, :, 0].T.cov(), expected, atol=0.04 * expected.max().item(), rtol=0)


def test_other_models_have_no_paths():
    with pytest.raises(UsageError, match="sample_functions draws from any"):
        small(models.CNP).sample_paths(*points()[:2])


def test_a_new_head_starts_from_the_old_means_and_stds():
    (xc, yc, xt), model = points(dim_y=2), small(models.ISANP, dim_y=2).double()
    before, after = (each.condition(xc, yc)(xt) for each in (model, with_likelihood(model, "low_rank").double()))
    torch.testing.assert_close(after.mean, before.mean, atol=1e-6, rtol=0)
    torch.testing.assert_close(after.factors.norm(dim=-1)[0], before.stddev, atol=1e-6, rtol=0)
    assert with_likelihood(model, "gaussian") is model
    with pytest.raises(UsageError, match="not those of hurdle"):
        with_likelihood(model, "hurdle")


@pytest.mark.slow
def test_init_takes_another_likelihood_and_its_config_repeats_the_run():
    plan = make_plan("tasks/gp.yaml", ["--init=gp-1d", f"--model.likelihood={HEAD}"], None, None, None)
    again = make_plan(plan.config, {}, None, None, None)
    assert plan.model.joint and again.config == plan.config
    torch.testing.assert_close(again.model.state_dict(), plan.model.state_dict())
    torch.testing.assert_close(plan.model.layers.state_dict(), np_lightning.load("gp-1d").layers.state_dict())
