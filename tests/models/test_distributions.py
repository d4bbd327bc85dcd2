"""Predictions against torch's own distributions."""

import pickle

import pytest
import torch
from torch import distributions as D

import np_lightning
from np_lightning import models
from np_lightning.distributions import IndependentNormal, JointNormal, NormalMixture, Rescaled
from np_lightning.mixture import IndependentMixture
from np_lightning.storage.units import Units
from tests.helpers import small

SHAPE = (2, 3, 2)


def pair(kind):
    """Ours, torch's for each target and output by itself, and the leaves."""
    loc, scale, logits = (torch.rand(4, *SHAPE, dtype=torch.float64).add(0.3).requires_grad_() for _ in range(3))
    components = D.Normal(loc.movedim(0, -1), scale.movedim(0, -1))
    if kind == "normal":
        return IndependentNormal(loc[0], scale[0]), D.Normal(loc[0], scale[0]), loc
    if kind == "rescaled":
        shift, gain = torch.tensor([[5.0, -1.0], [2.0, 30.0]], dtype=torch.float64)
        ours = Rescaled(IndependentNormal(loc[0], scale[0]), shift, gain, None)
        return ours, D.Normal(shift + gain * loc[0], gain * scale[0]), loc
    if kind == "joint":
        factor = torch.rand(2, 6, 6, dtype=torch.float64).add(0.3).tril()
        return JointNormal(loc[0], factor), D.Normal(loc[0], factor.norm(dim=-1).view(SHAPE)), loc
    if kind == "draws":
        return NormalMixture(loc, scale), D.MixtureSameFamily(D.Categorical(0 * components.loc + 1), components), loc
    weights = D.Categorical(logits=logits.movedim(0, -1))
    return IndependentMixture(loc, scale, logits), D.MixtureSameFamily(weights, components), logits


KINDS = ["normal", "rescaled", "joint", "draws", "mixture"]


@pytest.mark.parametrize("kind", KINDS)
def test_cdf_and_its_inverse(kind):
    ours, theirs, _ = pair(kind)
    values = ours.sample((5,))
    torch.testing.assert_close(ours.cdf(values), theirs.cdf(values))
    torch.testing.assert_close(ours.icdf(ours.cdf(values)), values)
    torch.testing.assert_close(theirs.cdf(ours.icdf(0.9)), torch.full(SHAPE, 0.9, dtype=torch.float64))


@pytest.mark.parametrize("kind", KINDS)
def test_a_draws_gradient_is_that_of_the_mean(kind):
    ours, theirs, leaf = pair(kind)
    found, expected = (
        torch.autograd.grad(mean.sum(), leaf, retain_graph=True)[0]
        for mean in (ours.rsample((20_000,)).mean(0), theirs.mean)
    )
    torch.testing.assert_close(found, expected, atol=0.02, rtol=0)
    assert ours.has_rsample and not ours.sample().requires_grad


def test_entropy():
    for kind in ("normal", "rescaled"):
        ours, theirs, _ = pair(kind)
        torch.testing.assert_close(ours.entropy(), theirs.entropy().sum(dim=(1, 2)))
    joint = pair("joint")[0]
    torch.testing.assert_close(
        joint.entropy(), D.MultivariateNormal(joint.loc.flatten(1), scale_tril=joint.scale_tril).entropy()
    )
    mask = torch.tensor([[True, True, False]] * 2)
    kept = JointNormal(joint.loc[:, :2], joint.scale_tril[:, :4, :4])
    torch.testing.assert_close(JointNormal(joint.loc, joint.scale_tril, mask).entropy(), kept.entropy())
    with pytest.raises(NotImplementedError, match="no closed form"):
        pair("mixture")[0].entropy()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", models.MODELS)
def test_every_models_predictor_pickles_and_its_prediction_takes_batches_of_samples(cls):
    model, (xc, yc, xt) = small(cls).eval(), torch.rand(3, 2, 4, 1)
    model.units = Units([0.0], [1.0], [3.0], [2.0]) if cls is models.NP else None
    predict = model.condition(xc, yc)
    prediction = predict(xt)
    assert torch.equal(pickle.loads(pickle.dumps(predict))(xt).mean, prediction.mean)
    samples = prediction.rsample((2, 3))
    scores = prediction.log_prob(samples)
    assert scores.shape == (2, 3, 2) and torch.equal(scores[1, 2], prediction.log_prob(samples[1, 2]))
    samples.sum().backward()
    assert any(weight.grad is not None and weight.grad.any() for weight in model.parameters())
    torch.testing.assert_close(prediction.cdf(prediction.icdf(0.3)), torch.full_like(yc, 0.3), atol=1e-4, rtol=0)


def test_the_default_weights_predictor_pickles():
    xc = torch.linspace(0, 9, 10, dtype=torch.float64)[None, :, None]
    predict = np_lightning.load("kernel").condition(xc, xc.sin())
    assert torch.equal(pickle.loads(pickle.dumps(predict))(xc).stddev, predict(xc).stddev)
