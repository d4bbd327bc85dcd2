import math

import pytest
import torch
from torch import distributions as D

from np_lightning.batch import Batch
from np_lightning.distributions import NormalMixture, Rescaled
from np_lightning.distributions.base import bisect
from np_lightning.metrics import TaskScores
from np_lightning.mixture import IndependentMixture
from np_lightning.models import NeuralProcess


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-3)])
def test_quantiles_of_narrow_far_peaks_are_those_of_bisection(dtype, tolerance):
    loc, raw_scale, logits = torch.randn(3, 3, 2, 200, 1, dtype=dtype)
    mixture, shares = IndependentMixture(10 * loc, (2 * raw_scale).exp(), logits), loc.new_tensor([0.02, 0.5, 0.9])
    shares, low, high = shares.view(3, 1, 1, 1), *(loc.new_full((3, 2, 200, 1), end) for end in (-1e4, 1e4))
    rough = bisect(mixture.cdf, shares, low, high)
    expected = bisect(mixture.cdf, shares, rough - 0.1, rough + 0.1)
    torch.testing.assert_close(mixture.icdf(shares), expected, atol=tolerance, rtol=tolerance)


def mixture_and_reference(*shape):
    loc, raw_scale, logits = torch.randn(3, 4, *shape, dtype=torch.float64)
    ours = IndependentMixture(loc, raw_scale.exp(), logits)
    loc, scale, logits = (part.movedim(0, -1) for part in (loc, ours.scale, logits))
    return ours, D.MixtureSameFamily(D.Categorical(logits=logits), D.Normal(loc, scale))


def test_a_mixture_agrees_with_torchs():
    ours, theirs = mixture_and_reference(2, 5, 3)
    y = theirs.sample()
    torch.testing.assert_close(
        (ours.mean, ours.stddev, ours.cdf(y), ours.log_prob(y)),
        (theirs.mean, theirs.stddev, theirs.cdf(y), theirs.log_prob(y).sum(dim=(1, 2))),
    )


@pytest.mark.parametrize("share", [0.001, 0.25, 0.95])
def test_quantiles_invert_the_cdf_in_any_units(share):
    ours, theirs = mixture_and_reference(2, 5, 1)
    quantile = Rescaled(ours, torch.tensor([7.0]), torch.tensor([2.0]), None).icdf(share)
    torch.testing.assert_close(theirs.cdf((quantile - 7) / 2), torch.full_like(quantile, share))


def test_a_mixture_is_calibrated_on_its_own_samples_and_beats_its_gaussian():
    ours, _ = mixture_and_reference(20, 1000, 1)
    y, metric = ours.sample(), TaskScores()
    metric.update(ours, Batch(y, y, y, y))
    scores = {name: value.item() for name, value in metric.compute().items()}
    assert [scores[f"coverage_{percent}"] for percent in (50, 90, 95)] == pytest.approx([0.5, 0.9, 0.95], abs=0.01)
    gaussian = D.Normal(ours.mean, ours.stddev).log_prob(y).mean().item()
    assert (
        scores["gaussian_log_likelihood"] == pytest.approx(gaussian, abs=1e-4) and gaussian < scores["log_likelihood"]
    )


def coverages(prediction, y):
    metric = TaskScores()
    metric.update(prediction, Batch(y, y, y, y))
    return [metric.compute()[f"coverage_{percent}"].item() for percent in (50, 90, 95)]


def test_coverage_follows_each_distributions_own_shape():
    ones = torch.ones(20_000, 1, 1)
    two_peaks = NormalMixture(torch.stack([-ones, ones]), 0.1 * torch.stack([ones, ones]))
    for right in (two_peaks, D.Independent(D.Laplace(ones, ones), 2)):
        assert coverages(right, right.sample()) == pytest.approx([0.5, 0.9, 0.95], abs=0.01)
    assert two_peaks.icdf(0.95)[0].item() == pytest.approx(1 + 0.1 * 1.28155, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "quantile"),
    [(D.Laplace, math.log(10)), (lambda loc, scale: D.StudentT(4.0, loc, scale), 2.13185)],
    ids=["torch's", "scipy's, where torch has none"],
)
def test_a_model_that_decodes_to_a_torch_distribution_has_quantiles_and_coverage(family, quantile):
    class Plain(NeuralProcess):
        def encode(self, xc, yc, mask):
            return None

        def decode(self, state, xt, mask):
            return D.Independent(family(0 * xt, 1.0), 2)

    x = torch.zeros(2, 3, 1)
    torch.testing.assert_close(Plain().condition(x, x)(x).icdf(0.95), x + quantile, atol=1e-4, rtol=0)
    assert coverages(Plain()(Batch(x, x, x, x)), x + quantile - 0.01) == [0, 1, 1]


def test_quadrature_gives_the_mean_of_the_sampled_loss():
    ours, theirs = mixture_and_reference(2, 3, 1)
    truth = D.Normal(ours.mean, 0.3 * torch.ones_like(ours.mean))
    sampled = theirs.log_prob(truth.sample((50_000,))).mean(dim=0).sum(dim=(1, 2))
    torch.testing.assert_close(ours.expected_log_prob(truth.mean, truth.stddev), sampled, atol=0.02, rtol=0)


@pytest.mark.parametrize("place", [0.0, 0.5, 1.0])
def test_a_spike_gains_nothing_from_the_quadrature(place):
    zeros = torch.zeros(1, 100_000, 1, dtype=torch.float64)
    loc, scale = torch.stack([zeros, zeros + place]), torch.stack([zeros + 1, zeros + 1e-4])
    spiked = IndependentMixture(loc, scale, torch.zeros_like(loc))
    half_of_the_truth = -D.Normal(0.0, 1.0).entropy().item() + math.log(0.5)
    assert spiked.expected_log_prob(zeros, zeros + 1).item() / zeros.numel() == pytest.approx(
        half_of_the_truth, abs=0.01
    )
