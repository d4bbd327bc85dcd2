"""Each objective against the same formula worked out with scipy, or by hand."""

import math

import numpy as np
import pytest
import torch
from scipy import special, stats

from np_lightning import models
from np_lightning.batch import Batch
from np_lightning.data import GPDataModule
from np_lightning.distributions import IndependentNormal, NormalMixture
from np_lightning.metrics import TaskScores
from np_lightning.models.conditional import ConditionalProcess

LOG_AT_MODE = -0.5 * math.log(2 * math.pi)
# One task: the context's y is 1, and the targets' are 0 and 2.
TINY = Batch(torch.zeros(1, 1, 1), torch.ones(1, 1, 1), torch.ones(1, 2, 1), torch.tensor([[[0.0], [2.0]]]))


def standard_normal(model):
    """Make a model predict N(0, 1) whatever it is shown."""
    head = model.decoder.rest if hasattr(model, "decoder") else model.head
    with torch.no_grad():
        head.mlp[-1].weight.zero_()
        head.mlp[-1].bias.copy_(torch.tensor([0.0, 0.0 if head.std.transform == "exp" else math.log(math.e - 1)]))
    return model


@pytest.mark.parametrize(
    ("cls", "expected"),
    [
        *[(cls, (0 + 2) / 2 - LOG_AT_MODE) for cls in (models.TNPD, models.TNPA, models.EQTNP, models.ISANP)],
        *[(cls, (0.5 + 0 + 2) / 3 - LOG_AT_MODE) for cls in (models.CNP, models.CANP, models.IPNP)],
        *[(cls, 2 * ((0.5 + 0 + 2) / 3 - LOG_AT_MODE)) for cls in (models.BNP, models.BANP)],
    ],
)
def test_losses_cover_the_right_points(cls, expected):
    assert standard_normal(cls()).loss(TINY).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("cls", [models.TNPD, models.TNPA])
def test_a_tnp_also_scores_a_clean_context(cls):
    batch = TINY._replace(yc_clean=torch.full((1, 1, 1), 3.0))
    assert standard_normal(cls()).loss(batch).item() == pytest.approx((4.5 + 0 + 2) / 3 - LOG_AT_MODE, abs=1e-5)


def test_tnpnd_adds_the_squared_error_of_a_clean_context():
    model = models.TNPND(covariance="low_rank", loss_per_target=True)
    torch.nn.init.zeros_(model.head.mean[-1].weight)
    torch.nn.init.ones_(model.head.mean[-1].bias)
    added = model.loss(TINY._replace(yc_clean=torch.full((1, 1, 1), 3.0))) - model.loss(TINY)
    assert added.item() == pytest.approx((3 - 1) ** 2, abs=1e-5)


def test_the_bootstrap_resamples_and_centres_the_standardised_residuals():
    """A base model that always predicts N(2, 1) leaves residuals y - 2, so a new context is 2 + centred draws of y."""
    model = standard_normal(models.BNP(width=8))
    model.decoder.rest.mlp[-1].bias.data[0] = 2
    xc, yc = torch.tensor([[[0.0], [1.0], [2.0]]]), torch.tensor([[[0.0], [3.0], [30.0]]])
    x, y, _ = model.bootstrap(xc, yc, None, 500)
    assert torch.equal(x, xc) and y.shape == (500, 3, 1) and not y.requires_grad
    draws = torch.cartesian_prod(*[yc.flatten()] * 3)
    possible = {tuple(row) for row in (2 + draws - draws.mean(dim=1, keepdim=True)).round().tolist()}
    assert {tuple(row) for row in y[..., 0].round().tolist()} == possible


def test_the_bootstrap_reaches_the_decoder_through_its_one_linear_map():
    model = models.BNP(width=8, num_samples=6)
    xc, yc, xt = torch.randn(3, 2, 5, 1)
    assert model.condition(xc, yc)(xt).loc.std(dim=0).min() > 0
    torch.nn.init.zeros_(model.adaptation.weight)
    base = models.CNP(width=8)
    base.load_state_dict({name: value for name, value in model.state_dict().items() if "adaptation" not in name})
    torch.testing.assert_close(model.condition(xc, yc)(xt).loc, base.condition(xc, yc)(xt).mean.expand(6, -1, -1, -1))


def plain_bootstrap(model, xc, yc, xt, uniform):
    """The mean of each draw, for one task with sorted inputs, from copies of the points and one draw at a time."""
    base, means = ConditionalProcess, []
    real = model.decoder.preactivation(model.features(base.encode(model, xc, yc, None), xt), xt)
    for points, residuals in (uniform * xc.shape[1]).long().permute(2, 1, 0):
        fit = base.decode(model, base.encode(model, xc[:, points], yc[:, points], None), xc, None)
        residual = ((yc - fit.mean) / fit.stddev)[:, residuals]
        y = fit.mean + fit.stddev * (residual - residual.mean(dim=1, keepdim=True))
        features = torch.broadcast_tensors(*model.features(base.encode(model, xc, y, None), xt))
        means.append(model.decoder(real + model.adaptation(torch.cat(features, dim=-1)))[0])
    return torch.stack(means)


@pytest.mark.parametrize("cls", [models.BNP, models.BANP])
def test_the_work_that_draws_share_gives_the_plain_bootstrap(cls):
    model, sizes = cls(width=16, num_samples=4).double(), [7, 3, 5]
    xc, yc, xt = torch.randn(3, 3, 7, 1, dtype=torch.float64)
    xc, mask = xc.sort(dim=1).values, torch.arange(7) < torch.tensor(sizes)[:, None]
    torch.manual_seed(1)
    means = model.condition(xc, yc, mask)(xt).loc
    torch.manual_seed(1)
    uniform = torch.rand(7, 2, 4, 3)  # [N, 2, K, B]
    for task, size in enumerate(sizes):
        plain = plain_bootstrap(model, xc[[task], :size], yc[[task], :size], xt[[task]], uniform[:size, ..., task])
        torch.testing.assert_close(means[:, [task]], plain, rtol=0, atol=1e-12)


def with_known_latents(model):
    """The prior is N(0, 1) and the posterior N(1, 0.5²), in each of the latent's two dimensions."""
    model.latent = lambda x, y, mask: torch.distributions.Normal(
        *(torch.full((1, 2), value) for value in ((0.0, 1.0) if x.shape[1] == 1 else (1.0, 0.5)))
    )
    return standard_normal(model)


def test_one_draw_gives_the_elbo_with_an_analytic_kl():
    kl = 2 * (math.log(2) + (0.25 + 1) / 2 - 0.5)
    loss = with_known_latents(models.NP(width=2, train_samples=1)).loss(TINY)
    assert loss.item() == pytest.approx((2.5 - 3 * LOG_AT_MODE + kl) / 3, abs=1e-5)


def test_four_draws_give_the_importance_weighted_bound():
    model = with_known_latents(models.NP(width=2))
    torch.manual_seed(3)
    z = 1 + 0.5 * torch.randn(4, 2).numpy()
    log_weights = (stats.norm.logpdf(z) - stats.norm.logpdf(z, 1, 0.5)).sum(axis=1) + 3 * LOG_AT_MODE - 2.5
    torch.manual_seed(3)
    assert model.loss(TINY).item() == pytest.approx(-(special.logsumexp(log_weights) - math.log(4)) / 3, abs=1e-5)


@pytest.mark.parametrize("per_target", [False, True])
def test_the_joint_loss_is_a_multivariate_normal_density(per_target):
    model = models.TNPND(covariance="low_rank", loss_per_target=per_target)
    with torch.no_grad():
        prediction = model(TINY)
        covariance = (prediction.scale_tril @ prediction.scale_tril.mT)[0]
    expected = -stats.multivariate_normal(prediction.mean.flatten(), covariance).logpdf([0, 2])
    assert model.loss(TINY).item() == pytest.approx(expected / (2 if per_target else 1), rel=1e-4)


def test_a_mixture_averages_densities_point_by_point():
    mixture = NormalMixture(torch.tensor([0.0, 2.0]).view(2, 1, 1, 1).expand(2, 1, 2, 1), torch.ones(2, 1, 2, 1))
    assert mixture.log_prob(TINY.yt).item() == pytest.approx(2 * np.log(stats.norm.pdf([0, 2]).mean()))
    assert (mixture.mean[0, 0].item(), mixture.variance[0, 0].item()) == (1, 2)


def test_the_score_averages_tasks_not_points():
    few, many = (tuple(torch.full((count, 1), y) for _ in range(4)) for count, y in ((1, 2.0), (9, 0.0)))
    batch = Batch.pad([few, many])
    scores = TaskScores()
    scores.update(IndependentNormal(torch.zeros(2, 9, 1), torch.ones(2, 9, 1), batch.target_mask), batch)
    result = scores.compute()
    assert result["log_likelihood"].item() == pytest.approx(LOG_AT_MODE - 1)
    assert result["rmse"].item() == pytest.approx(2**0.5)
    assert result["coverage_95"].item() == 0.5


@pytest.mark.parametrize(("floor", "cap"), [(0.1, 1.3836), (0.01, 3.6862)])
def test_the_std_floor_caps_the_score(floor, cap):
    model = standard_normal(models.CNP(std_floor=floor))
    model.decoder.rest.mlp[-1].bias.data[1] = -50
    assert model(TINY).log_prob(torch.zeros(1, 2, 1)).item() / 2 == pytest.approx(cap, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_tnp_nd_starts_with_distinct_targets_and_no_enormous_gradient(seed):
    """Torch's own starting weights give a spread of 0.12 and a gradient norm in the thousands."""
    torch.manual_seed(seed)
    model, batch = models.TNPND(), GPDataModule().batch("val", 1)
    features = model.target_features(model.encode(batch.xc, batch.yc, None), batch.xt)
    gradients = torch.autograd.grad(model.loss(batch), list(model.parameters()))
    assert features.std(dim=1).mean() > 0.25 and torch.nn.utils.get_total_norm(gradients) < 100
