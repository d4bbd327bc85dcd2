"""A layer that is replaced or hooked acts, though blocks fold the weights of those that are not."""

import pytest
import torch
from torch import nn

from np_lightning import models
from np_lightning.batch import Batch, Survey
from np_lightning.models.initialisation import align
from np_lightning.nn.attention import Attention, FewKeysAttention, FewQueriesAttention
from np_lightning.nn.blocks import CrossBlock
from tests.helpers import small

#: Small models have a width of 16, at which the weights of up to four latents are folded.
FOLDED = [(cls, {"num_latents": 2}) for cls in (models.ISANP, models.ISANP2, models.LBANP)]
EVERY_MODEL = pytest.mark.parametrize(("cls", "settings"), [(cls, {}) for cls in models.MODELS] + FOLDED)


def shaken(cls, **settings):
    """In float64, and without the zeros that some layers start as."""
    model = small(cls, **settings).double().eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.05 * torch.randn_like(weight)
    x = torch.rand(2, 9, 1, dtype=torch.float64)
    batch = Batch(x[:, :6], (3 * x[:, :6]).sin(), x[:, 6:], (3 * x[:, 6:]).sin())
    if cls is models.PooledNP:
        model.adapt(Survey(x[0], x[0], torch.ones(1), 9, 90))
    return model, batch


def answer(model, batch):
    torch.manual_seed(1)
    prediction = model(batch)
    return torch.cat([prediction.mean.flatten(), prediction.stddev.flatten(), prediction.log_prob(batch.yt)])


def bent(output):
    return output + (3 * output + 1).sin()


class Bent(nn.Linear):
    def forward(self, x):
        return bent(super().forward(x))


@pytest.mark.slow
@EVERY_MODEL
def test_changing_any_one_linear_layer_changes_the_prediction(cls, settings):
    model, batch = shaken(cls, **settings)
    before, dead = answer(model, batch), []
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear):
            with layer.register_forward_hook(lambda module, inputs, output: bent(output)):
                hooked = answer(model, batch)
            layer.__class__ = Bent
            torch.testing.assert_close(answer(model, batch), hooked, msg=f"{name} acts otherwise when it is replaced")
            layer.__class__ = nn.Linear
            if torch.allclose(hooked, before, rtol=0, atol=1e-12):
                dead.append(name)
    assert dead == []


@pytest.mark.slow
@EVERY_MODEL
def test_every_part_is_called_once_it_is_hooked_and_the_function_stays_the_same(cls, settings):
    model, batch = shaken(cls, **settings)
    before, called = answer(model, batch), set()
    parts = {part: name for name, part in model.named_modules() if type(part).forward is not nn.Module.forward}
    for part in parts:
        part.register_forward_hook(lambda module, inputs, output: called.add(module))
    torch.testing.assert_close(answer(model, batch), before)
    assert [name for part, name in parts.items() if part not in called] == []


def with_bias(attention, name):
    setattr(attention, name, nn.Linear(16, 16, bias=getattr(attention, name).bias is None))


def normalised(attention, name):
    setattr(attention, name, nn.Sequential(getattr(attention, name), nn.LayerNorm(16)))


def patched(attention, name):
    getattr(attention, name).forward = torch.tanh


def rescaled(attention, name):
    attention.scale = 2.0


@pytest.mark.parametrize("change", [with_bias, normalised, patched, rescaled])
@pytest.mark.parametrize("cls", [FewKeysAttention, FewQueriesAttention])
def test_a_changed_attention_is_the_same_function_at_any_number_of_latents(cls, change):
    tokens, source = torch.randn(2, 2, 3, 16)
    for name in ("query", "key", "value", "output"):
        answers = []
        for each in (cls, Attention):
            torch.manual_seed(0)
            change(attention := each(16, 4), name)
            answers.append(attention(tokens, attention.remember(source, None)))
        torch.testing.assert_close(*answers)


def test_a_hook_acts_on_queries_of_an_earlier_conditioning():
    model, batch = shaken(models.ISANP, num_latents=2)
    predict = model.condition(batch.xc, batch.yc)
    before = predict(batch.xt).mean
    model.layers[0].query_block.attention.output.register_forward_hook(lambda module, inputs, output: bent(output))
    torch.testing.assert_close(predict(batch.xt).mean, model(batch).mean)
    assert not torch.allclose(predict(batch.xt).mean, before)


class NormalisedAttention(Attention):
    def __init__(self, width, num_heads):
        super().__init__(width, num_heads)
        normalised(self, "query")


class LinearBlock(CrossBlock):
    def feed_forward(self, x):
        return x


def test_a_subclass_swaps_a_part_by_naming_its_class():
    class Variant(models.ISANP):
        block_class, attention_class = LinearBlock, NormalisedAttention

    model, batch = shaken(Variant, num_latents=2)
    blocks = [part for part in model.modules() if isinstance(part, CrossBlock)]
    assert [(type(block), type(block.attention)) for block in blocks] == [(LinearBlock, NormalisedAttention)] * 5
    align(model, batch)
    assert torch.equal(blocks[0].attention.key.weight, blocks[0].attention.query[0].weight)
