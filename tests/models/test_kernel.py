"""KernelNP's algebra against plain versions, and the shipped weights on what tables really hold."""

import numpy as np
import pytest
import torch
from torch.distributions import MultivariateNormal

from np_lightning.errors import UsageError
from np_lightning.gp.algebra import NOISE, PER_INPUT, SHARED, Fit, Points
from np_lightning.gp.inducing import left_out, summarise
from np_lightning.gp.periodic import _fourier_transform
from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.models import GeneralISANP, KernelNP
from np_lightning.models.weights import shared_model
from np_lightning.testing import check_model


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def fit():
    points = Points.of(torch.randn(1, 1, 15, 2).double(), torch.randn(1, 1, 15, 16).double())
    theta = (torch.randn(1, 1, len(SHARED) + 2 * len(PER_INPUT)).double() - 1).requires_grad_()
    return Fit(theta, points, points.x.sum(dim=-1).sin(), torch.ones(1, 1, 15, dtype=torch.bool))


def predicted(x, y, xt):
    return NPRegressor(limits="none").fit(np.c_[x], y).predict(np.c_[xt], return_std=True)


def test_fit_less_dof_is_twice_the_evidences_slope(fit):
    ours, dof = fit.balance()
    (slope,) = torch.autograd.grad(fit.evidence().sum(), fit.theta)
    assert (ours > 0).all() and (dof > 0).all()
    torch.testing.assert_close(ours - dof, 2 * slope, atol=1e-5, rtol=1e-5)


def test_evidence_and_leave_one_out_are_a_gps(fit):
    kernel, points, *_, scale, _ = fit.posterior
    covariance, y = scale[0, 0] * (kernel.between(points, points) + kernel.noise * torch.eye(15))[0, 0], fit.y[0, 0]
    assert fit.evidence().item() == pytest.approx(MultivariateNormal(0 * y, covariance).log_prob(y).item(), abs=1e-5)
    weights = torch.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    expected = [weights @ y[1:], covariance[0, 0] - weights @ covariance[1:, 0]]
    torch.testing.assert_close([part[0, 0, 0] for part in fit.leave_one_out()], expected, atol=1e-6, rtol=1e-5)
    assert SHARED[NOISE] == "noise"


def test_inducing_points_at_every_point_are_exact(fit):
    exact, others = fit.posterior, Points.of(torch.randn(1, 1, 4, 2).double(), torch.randn(1, 1, 4, 16).double())
    sparse, _ = summarise(exact, [(exact.support, fit.y)])
    found, expected = (each.covariance(others, each.project(others)[0], 4) for each in (sparse, exact))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    residuals = (fit.y - sparse.mean(exact.support))[0, 0]
    errors, variances = left_out(sparse, None, exact.support, residuals, torch.arange(15))
    expected = [part[0, 0] for part in fit.leave_one_out()]
    torch.testing.assert_close([fit.y[0, 0] - errors, variances], expected, atol=1e-5, rtol=1e-4)


def test_a_rows_weight_is_that_of_so_many_rows(fit):
    rows, weights = [0, 0, *range(15)], torch.tensor([[[3.0] + [1.0] * 14]]).double()
    points, seen = fit.posterior.support, torch.ones(1, 1, 17, dtype=torch.bool)
    repeated = Fit(fit.theta, Points(*(part[:, :, rows] for part in points)), fit.y[..., rows], seen).posterior
    torch.testing.assert_close(fit.weighted(weights).mean(points), repeated.mean(points))


@pytest.mark.slow
@pytest.mark.parametrize("max_exact", [5, 400])
def test_the_shipped_weights_keep_the_contract_with_and_without_inducing_points(max_exact):
    model = KernelNP(dim_x=2, dim_y=2, max_exact=max_exact)
    model.load_state_dict(shared_model("kernel").state_dict())
    check_model(model)


@pytest.mark.slow
@pytest.mark.parametrize(("period", "count"), [(7, 91), (12, 50), (24.5, 3000)])
def test_a_cycle_on_a_trend_is_forecast(rng, period, count):
    t = np.arange(count + round(period))
    truth = 30 + 20 * t / count + 4 * np.sin(2 * np.pi * t / period) + 2 * np.cos(4 * np.pi * t / period)
    mean, std = predicted(t[:count], truth[:count] + rng.normal(0, 0.3, count), t[count:])
    assert np.sqrt(np.mean(np.square(mean - truth[count:]))) < 2 * 0.3 and 0.2 < std.min() <= std.max() < 0.7


@pytest.mark.parametrize(("unit", "origin"), [(1e-20, 0), (8.64e13, 1.7e18)])
def test_a_cycle_is_found_in_any_units(rng, unit, origin):
    t = np.arange(77.0)
    y = t[:70] / 9 + 4 * np.sin(2 * np.pi * t[:70] / 7) + rng.normal(0, 0.3, 70)
    x = origin + unit * t
    np.testing.assert_allclose(predicted(x[:70], y, x[70:]), predicted(t[:70], y, t[70:]), rtol=1e-4)


def test_a_short_series_has_the_spectrum_that_an_fft_gives():
    values, where = torch.randn(3, 12, dtype=torch.float64), torch.randint(512, (3, 12))
    by_sums, by_fft = (_fourier_transform(values, where, 2048, wanted) for wanted in (29, 1025))
    torch.testing.assert_close(by_sums, by_fft[:, :29])


def test_inputs_a_few_ulps_apart_are_searched_for_cycles_safely(rng):
    for count in range(12, 16):
        x = 1 + np.arange(count) * np.finfo(float).eps
        assert np.isfinite(predicted(x, rng.normal(size=count), x)).all()


def test_noise_and_random_walks_are_not_forecast_with_false_confidence():
    x, noise = torch.arange(48.0).expand(60, -1)[..., None], torch.randn(60, 48, 1)
    for y in (noise, noise.cumsum(dim=1)):
        places = shared_model("kernel").condition(x[:, :40], y[:, :40])(x[:, 40:]).cdf(y[:, 40:])
        assert ((places - 0.5).abs() < 0.45).float().mean() > 0.8


def test_a_straight_trend_goes_on(rng):
    mean, _ = predicted(np.arange(20), 7 - 3 * np.arange(20) + rng.normal(0, 0.5, 20), [25, 30])
    assert mean == pytest.approx([-68, -83], abs=2.5)


def test_inputs_and_outputs_may_span_decades(rng):
    dose, wanted = np.logspace(-4, 2, 14), np.array([0.0003, 0.01, 0.2, 9])
    mean, _ = predicted(dose, 80 / (1 + dose / 0.03) + rng.normal(0, 1, 14), wanted)
    assert mean == pytest.approx(80 / (1 + wanted / 0.03), abs=4)
    hour, wanted = np.arange(20), np.array([1.5, 9.5, 17.5])
    mean, std = predicted(hour, np.exp(0.6 * hour + rng.normal(0, 0.05, 20)), wanted)
    assert mean == pytest.approx(np.exp(0.6 * wanted), rel=0.2) and (std < 0.4 * mean).all()


@pytest.mark.slow
def test_many_rows_and_many_inputs(rng):
    x = rng.random((6050, 2))
    truth = np.sin(6 * x[:, 0]) * x[:, 1]
    mean, std = predicted(x[50:], truth[50:] + rng.normal(0, 0.2, 6000), x[:50])
    assert np.sqrt(np.mean(np.square(mean - truth[:50]))) < 0.03 and std == pytest.approx(0.2, abs=0.06)
    x = rng.random((150, 64))
    truth = 3 * x[:, 5] + np.sin(4 * x[:, 40])
    assert NPRegressor().fit(x[:100], truth[:100] + rng.normal(0, 0.1, 100)).score(x[100:], truth[100:]) > 0.9
    with pytest.raises(UsageError, match="at most 64"):
        NPRegressor().fit(rng.random((5, 65)), np.arange(5))


def test_outputs_are_predicted_apart_and_may_be_missing():
    one, two, x = shared_model("kernel"), KernelNP(dim_y=2), torch.rand(1, 12, 2).double()
    two.load_state_dict(one.state_dict())
    y = torch.cat([x.sum(dim=-1, keepdim=True).sin(), x[..., :1].exp()], dim=-1)
    y[:, :4, 1] = torch.nan
    expected = [one.condition(x, y[..., :1])(x).mean, one.condition(x[:, 4:], y[:, 4:, 1:])(x).mean]
    torch.testing.assert_close(two.condition(x, y)(x).mean, torch.cat(expected, dim=-1), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("name", ["kernel", GeneralISANP(width=16).eval()], ids=["kernel", "general"])
def test_models_that_scale_from_the_context_take_huge_values_and_refuse_none(name):
    model, x = shared_model(name), torch.arange(9.0)[None, :, None]
    y = (2 + (x / 3).sin()) * 1e22
    narrow, wide = (model.condition(x.to(dtype), y.to(dtype))(x.to(dtype)) for dtype in (torch.float32, torch.float64))
    torch.testing.assert_close(
        (narrow.mean, narrow.stddev), (wide.mean.float(), wide.stddev.float()), rtol=0.01, atol=0
    )
    with pytest.raises(UsageError, match="never observed"):
        model.condition(x, y * torch.nan)


def skewed(x):
    return (4 * x).exp() + torch.randn_like(x)


def with_an_extreme(x):
    return skewed(x).index_fill(1, torch.tensor([3]), -1e4)


def finely_waving(x):
    return (150 * x.square()).sin() + 0.05 * torch.randn_like(x)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("outputs", "rows"), [(skewed, 14), (with_an_extreme, 14), (finely_waving, 300)])
def test_the_covariance_is_valid_and_the_slope_in_x_is_right(outputs, rows):
    model, x = KernelNP(max_exact=40).double(), torch.rand(2, rows, 1).double()
    model.load_state_dict(shared_model("kernel").state_dict())
    predict = model.requires_grad_(False).condition(x, outputs(x))
    assert bool(predict.state.outliers) == (outputs is with_an_extreme)
    assert (predict.state.readings[0][1].kriging is not None) == (outputs is finely_waving)
    xt = torch.cat([x[:, 3:4] + 1e-3 * torch.randn(2, 3, 1), torch.rand(2, 3, 1)], dim=1).requires_grad_()

    def summed(xt):
        prediction = predict(xt)
        return prediction.mean.sum() + prediction.covariance(noise=False).sum() / 1e3

    step = 1e-7 * torch.randn_like(xt)
    (slope,) = torch.autograd.grad(summed(xt), xt)
    assert (slope * step).sum().item() == pytest.approx((summed(xt + step) - summed(xt - step)).item() / 2, rel=1e-2)
    prediction = predict(xt.detach())
    noisy, latent = prediction.covariance(), prediction.covariance(noise=False)
    torch.testing.assert_close(noisy.diagonal(dim1=-2, dim2=-1), prediction.variance.mT)
    torch.testing.assert_close(noisy.tril(-1), latent.tril(-1))
    assert torch.linalg.eigvalsh(latent).min() > -1e-9 and ((noisy - latent).diagonal(dim1=-2, dim2=-1) > 0).all()
    torch.testing.assert_close(prediction.covariance(block=3)[:, :, 1], noisy[..., 3:, 3:])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_awkward_tables_give_finite_predictions_near_their_data(rng):
    def column(rows):
        kinds = [np.zeros(rows), np.arange(rows), rng.integers(0, 2, rows), rng.lognormal(0, 6, rows)]
        kinds += [rng.standard_cauchy(rows), np.arange(rows) == 0, rng.normal(1, 1e-13, rows), np.arange(rows) % 4]
        return kinds[rng.integers(len(kinds))] * 10.0 ** rng.choice([-30, 0, 0, 30]) + rng.choice([0, 0, 1e9])

    for _ in range(40):
        rows = rng.choice([1, 2, 3, 5, 13, 40, 450], p=[0.15, 0.15, 0.15, 0.15, 0.2, 0.18, 0.02])
        x, y = np.stack([column(rows) for _ in range(rng.integers(1, 5))], axis=1), column(rows)
        mean, std = predicted(x, y, np.r_[x[:20], (x[:20] + x[::-1][:20]) / 2])
        assert np.isfinite([mean, std]).all() and (std > 0).all(), (x, y)
        assert np.abs(mean - y.mean()).max() <= 30 * np.ptp(y) + 1e-12 * np.abs(y).max(), (x, y)
