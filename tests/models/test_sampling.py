import pytest
import torch

from np_lightning import models
from np_lightning.distributions import IndependentNormal, NormalMixture


@pytest.mark.slow
@pytest.mark.parametrize("cls", models.MODELS)
def test_every_model_samples_functions(cls):
    xc, yc, xt = torch.randn(2, 4, 1), torch.randn(2, 4, 2), torch.randn(2, 3, 1)
    mask = torch.tensor([[True] * 4, [True, True, False, False]])
    samples = cls(dim_y=2).sample_functions(xc, yc, xt, num_samples=5, mask=mask)
    assert samples.shape == (5, 2, 3, 2)
    assert samples.std(dim=0).min() > 0


class UnknownConstant(models.NeuralProcess):
    """Knows nothing from one point, and repeats the newest once it has two."""

    def encode(self, xc, yc, mask):
        return yc[:, -1:], 1.0 if yc.shape[1] == 1 else 1e-6

    def decode(self, state, xt, mask):
        return IndependentNormal(state[0].expand_as(xt), torch.full_like(xt, state[1]), mask)


def test_a_rollout_conditions_on_its_own_draws():
    zero = torch.zeros(1, 1, 1)
    samples = UnknownConstant().sample_functions(zero, zero, torch.randn(1, 6, 1), num_samples=500)
    assert samples.std(dim=2).max() < 1e-4
    assert samples[:, 0, 0].std().item() == pytest.approx(1, abs=0.1)


def test_a_mixture_uses_one_component_for_a_whole_function():
    loc = torch.tensor([-5.0, 5.0]).view(2, 1, 1, 1).expand(2, 1, 20, 1)
    samples = NormalMixture(loc, torch.full_like(loc, 0.01)).sample((200,))
    assert samples.std(dim=2).max() < 0.1
    assert 0.3 < (samples[:, 0, 0] > 0).float().mean() < 0.7


def test_the_cached_rollout_equals_teacher_forcing(monkeypatch):
    monkeypatch.setattr(torch, "randperm", torch.arange)
    monkeypatch.setattr(IndependentNormal, "rsample", lambda self: self.mean + self.stddev)
    xc, yc, xt = (torch.randn(2, 5, 1) for _ in range(3))
    prediction = models.TNPA().double().condition(xc, yc)(xt)
    sample = prediction.sample()
    forced = prediction.teacher_forced(sample)
    torch.testing.assert_close(sample, forced.mean + forced.stddev)
