"""ConvGNP, TE-TNP and TE-ISANP."""

import pytest
import torch

from np_lightning import models
from np_lightning.errors import UsageError
from np_lightning.nn import equivariant
from tests.helpers import small


def task():
    x = torch.rand(2, 11, 1, generator=torch.Generator().manual_seed(0)).double() * 2
    return x[:, :6], (3 * x[:, :6]).sin(), x[:, 6:], (3 * x[:, 6:]).sin()


def answers(model, xc, yc, xt, yt):
    prediction = model.condition(xc, yc)(xt)
    return prediction.mean, prediction.stddev, prediction.log_prob(yt)


@pytest.mark.parametrize("cls", [models.ConvGNP, models.TETNP, models.TEISANP])
def test_a_shift_changes_nothing_unless_the_targets_stay_behind(cls):
    model, (xc, yc, xt, yt) = small(cls), task()
    here = answers(model, xc, yc, xt, yt)
    torch.testing.assert_close(answers(model, xc + 1e6 + 0.123, yc, xt + 1e6 + 0.123, yt), here, atol=1e-4, rtol=1e-4)
    here = answers(model.double(), xc, yc, xt, yt)
    torch.testing.assert_close(answers(model, xc - 4.321, yc, xt - 4.321, yt), here, atol=1e-10, rtol=0)
    assert not torch.allclose(answers(model, xc + 0.3, yc, xt, yt)[0], here[0], atol=1e-7, rtol=0)


def test_the_attention_is_its_equation_pair_by_pair():
    attention = equivariant.EquivariantAttention(8, 2, 1, 5).double()
    readers, sources, at, sources_at = (torch.randn(1, count, size).double() for size in (8, 1) for count in (3, 4))
    found = attention(readers, at, equivariant.Source(attention.remember(sources, None), sources_at))
    keys, values = (layer(sources[0]).view(4, 2, 4) for layer in (attention.key, attention.value))
    for reader, x, answer in zip(readers[0], at[0], found[0], strict=True):
        products = (attention.query(reader).view(2, 4) * keys).sum(dim=-1) / 2
        weights = attention.kernel(torch.cat([x - sources_at[0], products], dim=-1)).softmax(dim=0)
        torch.testing.assert_close(answer, attention.output((weights[..., None] * values).sum(dim=0).flatten()))


@pytest.mark.parametrize("cls", [models.TETNP, models.TEISANP])
def test_reading_in_chunks_changes_nothing(cls, monkeypatch):
    model = small(cls, likelihood="low_rank(4)").double()
    whole = answers(model, *task())
    monkeypatch.setattr(equivariant, "MAX_PAIRS", 30)
    torch.testing.assert_close(answers(model, *task()), whole)


def test_convgnp_is_always_joint():
    assert small(models.ConvGNP).joint
    with pytest.raises(UsageError, match="ConvCNP can"):
        small(models.ConvGNP, likelihood="gaussian")
