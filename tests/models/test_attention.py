"""``model.attention`` gives the weights that a prediction has used."""

import pytest
import torch

from np_lightning import models
from np_lightning.errors import UsageError
from np_lightning.nn import attention
from np_lightning.nn.located import LocatedBlock
from tests.helpers import small

TASKS, CONTEXT, TARGETS, HEADS = 2, 7, 5, 4


def points():
    return torch.rand(TASKS, CONTEXT, 1), torch.rand(TASKS, CONTEXT, 1), torch.rand(TASKS, TARGETS, 1)


@pytest.mark.slow
@pytest.mark.parametrize("cls", models.MODELS)
def test_every_block_that_attends_has_weights_that_sum_to_one_and_pass_over_padding(cls):
    model, (xc, yc, xt) = small(cls), points()
    mask = (torch.arange(CONTEXT) > 0).expand(TASKS, -1)
    weights = model.attention(xc.where(mask[..., None], torch.nan), yc, xt, mask)
    blocks = [name for name, part in model.named_modules() if hasattr(part, "query") and hasattr(part, "num_heads")]
    assert {name.removesuffix(".context") for name in weights} == {name.removesuffix(".attention") for name in blocks}
    for each in weights.values():
        assert each.ndim == 4 and len(each) == TASKS and (each >= 0).all()
        torch.testing.assert_close(each.sum(dim=-1), torch.ones(each.shape[:-1]))
        assert each.shape[-1] != CONTEXT or not each[..., 0].any()
    assert not weights or list(weights.values())[-1].shape[2] == TARGETS
    if model.token_roles:
        reads, read_by = model.token_attention(weights)
        assert reads[0].shape[-1] - CONTEXT in (0, 1) and read_by[0].shape[-1] - reads[0].shape[2] in (0, 1)
        assert not reads[0][..., 0].any()
    assert not any(part._forward_hooks for part in model.modules()) and model.training


@pytest.mark.parametrize("num_latents", [1, 4, 32])
def test_isanps_weights_give_its_blocks_outputs_at_any_number_of_latents(num_latents):
    model, (xc, yc, xt), seen = small(models.ISANP, num_latents=num_latents), points(), {}
    block = model.layers[1].latent_block
    weights = model.attention(xc, yc, xt)
    assert {name: tuple(each.shape[2:]) for name, each in weights.items() if name.startswith("layers.0")} == {
        "layers.0.latent_block": (num_latents, CONTEXT),
        "layers.0.context_block": (CONTEXT, num_latents),
        "layers.0.query_block": (TARGETS, num_latents),
    }
    block.source_norm.register_forward_hook(lambda module, inputs, output: seen.update(source=output))
    block.attention.register_forward_hook(lambda module, inputs, output: seen.update(output=output))
    model.condition(xc, yc)
    mixed = weights["layers.1.latent_block"] @ attention.split_heads(block.attention.value(seen["source"]), HEADS)
    torch.testing.assert_close(block.attention.output(mixed.transpose(1, 2).flatten(2)), seen["output"])


@pytest.mark.parametrize("cls", [models.LocalISANP, models.StreamISANP])
def test_chunks_change_no_weight(cls, monkeypatch):
    model, given = small(cls), points()
    whole = model.attention(*given)
    monkeypatch.setattr(f"{cls.__module__}.CHUNK", 3)
    torch.testing.assert_close(model.attention(*given), whole)


def test_lattice_weights_follow_their_formula_across_patches_and_tasks():
    model = small(models.LatticeISANP, reach=0.5)
    for block in model.modules():
        if isinstance(block, LocatedBlock):  # which leaves the distances alone to decide
            block.query.weight.data.zero_()
            block.centres.data.zero_()
    xc = torch.tensor([[0.0, 0.2, 9.0], [3.0, 3.1, 12.0]])[..., None]
    lattice, _ = model.condition(xc, xc.sin()).state
    assert lattice.held is not None
    gaps = lattice.origin + model.spacing * torch.arange(lattice.shape[0])[:, None] - xc.mT  # [B, L, N]
    weights = model.attention(xc, xc.sin(), xc)
    for name, squares in {"token_blocks.0": gaps.square(), "query_blocks.1": gaps.square().mT}.items():
        scales = model.get_submodule(name).log_scale.exp()[:, None, None]
        p = (-squares[:, None] / (2 * scales**2)).exp() * (1 - squares[:, None] / 0.25).clamp_min(0)
        torch.testing.assert_close(weights[name][..., :-1], p / (1 + p.sum(dim=-1, keepdim=True)), atol=1e-4, rtol=0)


def test_a_block_that_context_and_targets_share_has_an_entry_for_each():
    weights = small(models.TNPD).attention(*points())
    assert {name: each.shape[2] for name, each in weights.items()} == {
        "layers.0.context": CONTEXT,
        "layers.0": TARGETS,
        "layers.1": TARGETS,
    }


def test_banps_weights_are_for_the_real_context():
    model, plain, given = small(models.BANP, num_samples=1), small(models.CANP), points()
    plain.load_state_dict(model.state_dict(), strict=False)
    torch.testing.assert_close(model.attention(*given), plain.attention(*given))


def test_wrong_shapes_are_named():
    xc, yc, xt = points()
    with pytest.raises(UsageError, match="xt must hold the context's 2 tasks"):
        small(models.ISANP).attention(xc, yc, xt[:1])
