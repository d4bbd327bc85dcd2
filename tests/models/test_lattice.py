import pytest
import torch

from np_lightning.errors import UsageError
from np_lightning.models import ConvCNP, LatticeISANP
from np_lightning.nn import lattice
from np_lightning.nn.lattice import Lattice
from np_lightning.testing import check_model
from tests.helpers import small

both = pytest.mark.parametrize("cls", [LatticeISANP, ConvCNP])


def task(dim_x=1, width=4.0, count=12):
    xc, xt = (width * torch.rand(2, size, dim_x).double() for size in (count, 9))
    return xc, xc.sum(dim=-1, keepdim=True).sin(), xt


@torch.no_grad()
def outputs(model, xc, yc, xt):
    prediction = model.condition(xc, yc)(xt)
    return prediction.mean, prediction.stddev


@both
@pytest.mark.parametrize("dim_x", [1, 2])
def test_a_shift_changes_nothing_even_past_float32s_precision(cls, dim_x):
    model, (xc, yc, xt) = small(cls, dim_x=dim_x), task(dim_x, 1.5)
    torch.testing.assert_close(outputs(model, xc + 1e9, yc, xt + 1e9), outputs(model, xc, yc, xt), atol=1e-4, rtol=0)
    assert not torch.allclose(outputs(model, xc, yc, xt + 0.2)[0], outputs(model, xc, yc, xt)[0])


@both
def test_a_point_with_no_output_is_left_out(cls):
    model, (xc, yc, xt) = small(cls).double(), task()
    more = torch.cat([xc, xc[:, :1] + 9], dim=1), torch.cat([yc, yc[:, :1] * torch.nan], dim=1)
    torch.testing.assert_close(outputs(model, *more, xt), outputs(model, xc, yc, xt))


@both
def test_what_is_out_of_scope_is_refused_at_once(cls):
    xc, yc, _ = task(width=1e12)
    with pytest.raises(UsageError, match="the limit is"):
        small(cls).condition(xc, yc)
    with pytest.raises(UsageError, match="one or two inputs"):
        cls(dim_x=3)
    with pytest.raises(UsageError, match="--compile true"):
        small(cls).compile_step()


@pytest.mark.parametrize("dim_x", [1, 2])
def test_tiles_give_what_attention_over_the_whole_lattice_gives(monkeypatch, dim_x):
    model, (xc, yc, xt) = small(LatticeISANP, dim_x=dim_x, spacing=0.3, reach=0.7).double(), task(dim_x, 6, 60)
    xt[:, 0] += 3
    monkeypatch.setattr(lattice, "MAX_GROUPS", 3)
    tiled, patches = outputs(model, xc, yc, xt), Lattice.patches

    def whole(self, x, real, reach, like):
        return [patch._replace(reach=reach) for patch in patches(self, x, real, 1e3, like)]

    monkeypatch.setattr(Lattice, "patches", whole)
    torch.testing.assert_close(tiled, outputs(model, xc, yc, xt))


def test_tokens_updated_in_parts_and_in_place_are_those_of_training(monkeypatch):
    model, (xc, yc, xt) = small(LatticeISANP).double(), task()
    expected = model.condition(xc, yc)(xt)
    monkeypatch.setattr("np_lightning.models.lattice.MAX_POINTS", 7)
    torch.testing.assert_close(outputs(model, xc, yc, xt), (expected.mean, expected.stddev))


@pytest.mark.slow
def test_a_tiled_lattice_keeps_the_contract():
    check_model(small(LatticeISANP, reach=0.3, num_components=1))


def test_a_prediction_ignores_distant_points_and_a_query_reads_a_bounded_box():
    model, x = small(LatticeISANP).double(), torch.linspace(0, 300, 900).double()[None, :, None]
    near = x[:, :20] + 0.1
    torch.testing.assert_close(outputs(model, x, x.sin() + (x > 30), near), outputs(model, x, x.sin(), near))
    grid, _ = model.condition(x, x.sin()).state
    patches = grid.patches(near, torch.ones(1, 20, dtype=torch.bool), model.reach, near)
    assert grid.shape[0] > 2000 and {patch.nodes.shape[1] for patch in patches} == {41}


@pytest.mark.parametrize("dim_x", [1, 2])
def test_tokens_near_the_points_give_what_the_whole_lattice_gives(monkeypatch, dim_x):
    model, (xc, yc, xt) = small(LatticeISANP, dim_x=dim_x, spacing=0.3, reach=0.7).double(), task(dim_x, 2)
    xc[0, 0] += 20
    xt = torch.cat([xt, 12 * xt, xt + 20], dim=1)  # among the points, in the gap, and at the outlier

    def answers():
        prediction = model.condition(xc, yc)(xt)
        gradients = torch.autograd.grad(prediction.log_prob(xt[..., :1].sin()).sum(), list(model.parameters()))
        return outputs(model, xc, yc, xt), gradients

    assert model.condition(xc, yc).state[0].held is not None
    near = answers()
    monkeypatch.setattr(Lattice, "near", lambda self, *args: self)
    torch.testing.assert_close(near, answers())


@torch.no_grad()
def test_an_outlier_or_a_batch_of_wide_tasks_costs_one_box_for_each_point():
    model, x = small(LatticeISANP), 1e5 * torch.rand(40, 10, 1).double()
    assert len(model.condition(x, x.sin()).state[1][0]) <= 400 * 41 + 1
    x = torch.cat([torch.rand(1, 29, 1), torch.tensor([[[2e5]]])], dim=1).double()
    assert len(model.condition(x, x.sin()).state[1][0]) <= 3 * 41 + 1
    assert outputs(model, x, x * torch.nan, x)[0].isfinite().all()


@pytest.mark.parametrize(("cls", "limit"), [(LatticeISANP, {"max_tokens": 200}), (ConvCNP, {"max_nodes": 200})])
def test_the_limit_also_holds_for_a_batch(cls, limit):
    model, x = small(cls, **limit), torch.linspace(0, 4, 12).expand(20, 12)[..., None]
    outputs(model, x[:1], x[:1], x[:1])
    with pytest.raises(UsageError, match=r"20 tasks together.*fewer tasks"):
        outputs(model, x, x, x)


def test_a_wide_grids_points_in_small_chunks_give_the_same(monkeypatch):
    model, (xc, yc, xt) = small(ConvCNP).double(), task()
    expected = outputs(model, xc, yc, xt)
    monkeypatch.setattr("np_lightning.models.convcnp.MAX_WEIGHTS", 1000)
    torch.testing.assert_close(outputs(model, xc, yc, xt), expected)
