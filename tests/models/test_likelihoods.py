"""Each likelihood against scipy's distributions, in each model, and through a checkpoint."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import distributions as D

from np_lightning import models
from np_lightning.batch import Batch
from np_lightning.distributions import DrawMixture
from np_lightning.distributions.marginals import as_prediction
from np_lightning.errors import UsageError
from np_lightning.likelihoods import LIKELIHOODS, Likelihood, likelihood_from
from np_lightning.metrics import COVERAGES, TaskScores
from np_lightning.nn.mlp import Head, PositiveStd
from np_lightning.testing import check_model
from tests.helpers import small

LEVELS = (np.arange(2000) + 0.5) / 2000
#: Evenly spread quantiles stand in for a large sample.
KNOWN = {
    "gaussian": stats.norm(1, 0.5).ppf(LEVELS),
    "mixture(2)": np.concatenate([stats.norm(-1, 0.2).ppf(LEVELS[2::4]), stats.norm(1, 0.5).ppf(LEVELS)]),
    "student_t": stats.t(4, 1, 0.5).ppf(LEVELS),
    "bernoulli": stats.bernoulli(0.3).ppf(LEVELS),
    "categorical(3)": np.repeat([0.0, 1, 2], [1200, 200, 600]),
    "negative_binomial": stats.nbinom(3, 0.3).ppf(LEVELS),
    "hurdle": np.concatenate([np.zeros(3000), stats.gamma(0.8, scale=2).ppf(LEVELS)]),
}


class Poisson(Likelihood):
    num_parameters = 1
    support = D.constraints.nonnegative_integer

    def __init__(self, exposure=1.0):
        self.exposure = exposure

    def distribution(self, log_rate):
        return D.Poisson(self.exposure * log_rate.exp())


def fitted(spec, y):
    """The likelihood's prediction at its best constant parameters."""
    head = Head(1, 1, 1, 1, PositiveStd(0, "exp"), likelihood_from(spec)).double()
    head.mlp[0].bias.data[:2] = torch.tensor([-0.5, 0.5])[: len(head.mlp[0].bias)]
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=60, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = -head.predict(head(0 * y), None).log_prob(y).mean() / y.numel()
        value.backward()
        return value

    optimizer.step(loss)
    return head.requires_grad_(False).predict(head(0 * y), None)


@pytest.mark.parametrize("spec", KNOWN)
def test_a_likelihood_recovers_a_known_distribution(spec):
    torch.manual_seed(0)
    y = torch.from_numpy(np.sort(KNOWN[spec])).view(1, -1, 1)
    prediction, values = fitted(spec, y), y.flatten()
    truth = torch.searchsorted(values, values, right=True) / len(values)
    assert (prediction.cdf(y).flatten() - truth).abs().max() < 0.005
    assert prediction.mean[0, 0, 0].item() == pytest.approx(values.mean().item(), abs=0.01)
    assert prediction.stddev[0, 0, 0].item() == pytest.approx(values.std().item(), rel=0.03)
    for level in (0.25, 0.55, 0.9):
        assert prediction.icdf(level)[0, 0, 0].item() == pytest.approx(
            values[int(level * len(values))].item(), abs=0.03
        )
    assert prediction.probability(0)[0, 0, 0].item() == pytest.approx((values == 0).double().mean().item(), abs=0.005)
    draws = prediction.sample((3,))
    assert draws.dtype == y.dtype and stats.ks_2samp(draws.flatten(), values, method="asymp").statistic < 0.03

    scores = TaskScores()
    scores.update(prediction, Batch(y, y, y, y))
    found = scores.compute()
    left_out = {
        "bernoulli": {"gaussian_log_likelihood", *COVERAGES},
        "categorical(3)": {"gaussian_log_likelihood", "rmse", *COVERAGES},
        "negative_binomial": {"gaussian_log_likelihood"},
        "hurdle": {"gaussian_log_likelihood"},
    }
    assert {"gaussian_log_likelihood", "rmse", *COVERAGES} - set(found) == left_out.get(spec, set())
    for name in set(COVERAGES) & set(found):
        assert found[name].item() == pytest.approx(int(name[-2:]) / 100, abs=0.005)


def test_every_likelihood_of_single_values_has_a_known_distribution():
    assert {spec.partition("(")[0] for spec in KNOWN} == {name for name, cls in LIKELIHOODS.items() if not cls.joint}


def test_large_counts_keep_their_precision():
    parameters = torch.tensor([math.log(1e5), math.log(50)]).view(2, 1, 1, 1)
    found = likelihood_from("negative_binomial").predict(parameters, None).log_prob(torch.full((1, 1, 1), 104_000.0))
    assert found.item() == pytest.approx(stats.nbinom(50, 50 / (50 + 1e5)).logpmf(104_000), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "likelihood"),
    [
        (models.TNPD, "mixture"),
        (models.CANP, "bernoulli"),
        (models.NP, "hurdle"),
        (models.ISANP, "negative_binomial"),
        (models.EQTNP, Poisson(exposure=2.0)),
        (models.LocalISANP, "hurdle"),
        (models.ConvCNP, "categorical(3)"),
        (models.LatticeISANP, Poisson),
        (models.StreamISANP, "categorical(3)"),
        (models.GeneralISANP, "student_t"),
    ],
    ids=lambda each: getattr(each, "__name__", str(each)),
)
def test_a_model_with_a_likelihood_and_gaps_keeps_the_contract(cls, likelihood):
    check_model(small(cls, dim_y=2, likelihood=likelihood, accepts_missing=True))


@pytest.mark.parametrize("cls", [models.TNPND, models.TNPA, models.BNP, models.GeneralISANP])
def test_a_model_that_cannot_take_a_likelihood_says_so(cls):
    with pytest.raises(UsageError, match=f"{cls.__name__} .* cannot take the likelihood hurdle"):
        small(cls, likelihood="hurdle")


def test_a_bare_mixture_follows_num_components_and_any_other_likelihood_beats_it():
    def size(**settings):
        return small(models.LocalISANP, **settings).head.likelihood.num_parameters

    assert [size(), size(likelihood="mixture"), size(likelihood="mixture", num_components=2)] == [2, 9, 6]
    assert [size(likelihood="gaussian", num_components=3), size(likelihood="mixture(4)", num_components=3)] == [2, 12]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("hurdel", "Did you mean"),
        ("categorical", r"as in categorical\(5\)"),
        ("categorical(1)", "at least two classes"),
        ("categorical(len('ab'))", "is a name with any arguments"),
        ({"name": "hurdle"}, "is a name with any arguments"),
        ("elsewhere.Mine", "not an imported Likelihood"),
    ],
)
def test_a_mistaken_likelihood_is_named(spec, message):
    with pytest.raises(UsageError, match=message):
        likelihood_from(spec)


@pytest.mark.parametrize(
    ("spec", "value", "words"),
    [
        ("negative_binomial", 1.5, "whole numbers from 0"),
        ("hurdle", -2, "numbers from 0"),
        ("categorical(3)", 3, "whole numbers from 0 up to 2"),
        ("bernoulli", 0.5, "whole numbers from 0 up to 1"),
    ],
)
def test_a_value_outside_the_support_is_named(spec, value, words):
    model, good = small(models.CNP, likelihood=spec), torch.ones(1, 2, 1)
    with pytest.raises(UsageError, match=f"yc holds {value}, but the likelihood .* takes only {words}"):
        model.condition(good, value * good)
    with pytest.raises(UsageError, match=f"yt holds {value}, .* {words}"):
        model.condition(good, good)(good).log_prob(value * good)
    with pytest.raises(UsageError, match=f"yt holds {value}, .* {words}"):
        model.inspect_on_cpu(Batch(good, good, good, value * good))


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [
        (lambda one: D.StudentT(3 * one), stats.t(3), 1e-6),
        (lambda one: D.Poisson(4 * one), stats.poisson(4), 1e-6),
        (lambda one: D.Beta(2 * one, 3 * one), stats.beta(2, 3), 1e-6),
        (lambda one: D.Geometric(0.2 * one), stats.geom(0.2, loc=-1), 0.06),  # by its draws
    ],
)
def test_a_torch_distribution_has_its_own_cdf_and_quantiles(ours, theirs, tolerance):
    prediction = as_prediction(D.Independent(ours(torch.ones(1, 1, 1, dtype=torch.float64)), 2))
    values = torch.tensor([-1, 0, 0.5, 3, 7.5], dtype=torch.float64)
    np.testing.assert_allclose(prediction.cdf(values.view(-1, 1, 1, 1)).flatten(), theirs.cdf(values), atol=tolerance)
    assert prediction.icdf(0.42).item() == pytest.approx(theirs.ppf(0.42), abs=tolerance)


def test_a_mixture_over_draws_of_counts():
    rates = torch.tensor([1.0, 20.0]).view(2, 1, 1)
    prediction, each = DrawMixture(as_prediction(D.Poisson(rates)), 2), stats.poisson([1, 20])
    assert prediction.log_prob(torch.full((1, 1, 1), 3.0)).exp().item() == pytest.approx(each.pmf(3).mean(), rel=1e-4)
    assert [prediction.icdf(level).item() for level in (0.1, 0.3, 0.75)] == [0, 1, 20]
    assert prediction.sample((4000,)).mean().item() == pytest.approx(10.5, abs=0.6)


def test_student_t_is_torchs_and_leaves_a_diverged_loss_to_the_trainer():
    raw = torch.randn(3, 2, 4, 1)
    ours = likelihood_from("student_t").distribution(raw[0], raw[1].exp(), raw[2])
    theirs = torch.distributions.StudentT(ours.df, ours.loc, ours.scale)
    torch.testing.assert_close(*([each.mean, each.variance, each.log_prob(raw[1])] for each in (ours, theirs)))
    assert likelihood_from("student_t").predict(torch.nan * raw, None).log_prob(raw[0]).isnan().all()
