"""``update`` for any model, and StreamISANP's own. ``check_model`` holds every model to the plain case."""

import pickle

import pytest
import torch

from np_lightning import models
from np_lightning.data.base import TrainingLimits
from np_lightning.errors import OutsideTraining, UsageError
from np_lightning.models import CNP, StreamISANP
from np_lightning.storage.units import Units
from np_lightning.testing import check_model
from tests.helpers import SECOND_RELEASE, small

both = pytest.mark.parametrize("cls", [StreamISANP, CNP])


def points(count, tasks=2, dtype=torch.float64):
    return torch.rand(2, tasks, count, 1, dtype=dtype) * 4 - 2


def assert_alike(first, second, xt, **tolerance):
    torch.testing.assert_close(*((each(xt).mean, each(xt).stddev) for each in (first, second)), **tolerance)


@both
def test_updates_with_masks_and_units_equal_one_conditioning(cls):
    model, (x, y) = small(cls).double(), points(9)
    model.units = Units([100.0], [10.0], [-5.0], [2.0])
    x, y, mask = 100 + 10 * x, y - 5, torch.ones(2, 9, dtype=torch.bool)
    mask[0, 3:6] = mask[1, 4] = False  # the first task has no new point
    x[~mask] = y[~mask] = torch.nan
    updated = model.condition(x[:, :3], y[:, :3]).update(x[:, 3:6], y[:, 3:6], mask[:, 3:6]).update(x[:, 6:], y[:, 6:])
    assert_alike(updated, model.condition(x, y, mask), x[:, :3])


@both
def test_an_update_survives_a_pickle_and_a_refilled_buffer(cls):
    model, (x, y) = small(cls).double(), points(6)
    buffer = torch.stack([x[:, :3], y[:, :3]])
    with torch.no_grad():
        first = model.condition(*buffer)
    buffer.copy_(torch.stack([x[:, 3:], y[:, 3:]]))
    assert_alike(pickle.loads(pickle.dumps(first)).update(*buffer), model.condition(x, y), x)


def test_whole_timestamps_keep_their_digits_beside_float32():
    model, y = small(models.LatticeISANP), torch.rand(1, 4, 1)
    x = 2**30 + torch.tensor([1, 2, 3, 0])[None, :, None]
    updated = model.condition(x[:, :3], y[:, :3]).update(x[:, 3:].float(), y[:, 3:])
    assert_alike(updated, model.condition(x, y), x)


@both
def test_a_bad_update_is_named(cls):
    (x, y), predict = points(3), small(cls).condition(*points(3))
    for arguments, message in [
        ((x[:1], y[:1]), "context's 2 tasks"),
        ((x[0], y[0]), "x must have shape"),
        ((x, y[:, :2]), "tasks and points of x"),
        ((x, y / 0), "infinite"),
        ((x, y, torch.ones(2, 3)), "mask must be a bool"),
    ]:
        with pytest.raises(UsageError, match=message):
            predict.update(*arguments)


@pytest.mark.filterwarnings("ignore")
def test_a_stored_conditioning_says_why_it_cannot_be_updated():
    stored = pickle.loads((SECOND_RELEASE / "conditioned.pickle").read_bytes())["ISANP"]
    with pytest.raises(UsageError, match="did not keep its points"):
        stored.update(*points(1, tasks=1))


@both
def test_forecasts_start_after_the_latest_update(cls):
    model, x = small(cls), torch.full((2, 1, 1), -1.0)
    model.trained_on = {"limits": TrainingLimits(2, 2, True)._asdict()}
    updated = model.condition(x, x).update(x + 0.5, x, torch.tensor([[False], [True]]))
    with pytest.warns(OutsideTraining, match=r"only forecasts.*See task 1\.$"):
        updated(x + 0.25)


def test_a_streams_state_and_graph_do_not_grow():
    model, (x, y) = small(StreamISANP), points(5, dtype=torch.float32)
    early, late = y.clone().requires_grad_(), y.clone().requires_grad_()
    model.condition(x, early).update(x, late)(x).mean.sum().backward()
    assert early.grad is None and late.grad.abs().sum() > 0
    with torch.no_grad():
        first = model.condition(x, y).update(x, y)
        later = first.update(*points(5000, dtype=torch.float32))
    assert len(pickle.dumps(later)) == pytest.approx(len(pickle.dumps(first)), abs=200)


@torch.no_grad()
def test_a_point_still_counts_after_a_billion():
    model, (x, y) = small(StreamISANP), points(1, dtype=torch.float32)
    one = model.encode(x, y, None)
    many = one._replace(sums=1e9 * one.sums)
    torch.testing.assert_close(model.extend(many, x, y, None).sums - many.sums, one.sums.double(), rtol=1e-5, atol=0)


def test_chunks_and_unobserved_points_change_nothing(monkeypatch):
    model, (x, y) = small(StreamISANP).double(), points(10)
    whole = model.condition(x, y)
    monkeypatch.setattr("np_lightning.models.stream.CHUNK", 3)
    assert_alike(model.condition(x, y).update(x, y * torch.nan), whole, x)


@pytest.mark.parametrize(("dim_x", "asked", "made"), [(1, 32, 32), (2, 32, 25), (2, 64, 64), (3, 64, 64), (3, 63, 27)])
def test_the_grid_is_the_largest_that_fits(dim_x, asked, made):
    positions = small(StreamISANP, dim_x=dim_x, num_latents=asked, input_range=(0, 5)).positions[0]
    assert len(positions.unique(dim=0)) == made and (positions.min(), positions.max()) == (0, 5)


class ForgetsItsPast(StreamISANP):
    def extend(self, state, xc, yc, mask):
        return self.encode(xc, yc, mask)


def test_the_contract_catches_a_wrong_update():
    with pytest.raises(AssertionError, match="An update predicts"):
        check_model(ForgetsItsPast, width=16)
