"""A batch's further inputs reach the ``encode`` that names them."""

import pickle

import pytest
import torch

import np_lightning
from np_lightning import models
from np_lightning.errors import UsageError
from np_lightning.evaluation.diagnostics import Diagnostics
from np_lightning.testing import check_model
from tests.fixtures.offsets import Offsets, WithOffset
from tests.helpers import board_of, small

BATCH = Offsets().batch("train", 0)


@pytest.mark.slow
@pytest.mark.parametrize("cls", models.MODELS)
def test_they_reach_encode_through_every_loss(cls):
    class Reading(cls):
        def encode(self, xc, yc, mask, offset):
            return super().encode(xc, yc + offset * xc, mask)

    model, offset = small(Reading), BATCH.extras["offset"].clone().requires_grad_()
    for batch in (BATCH, BATCH._replace(yc_clean=BATCH.yc).padded_to(6, 4)):
        assert torch.autograd.grad(model.loss(batch.with_extras(offset=offset)), offset)[0].any()


def test_each_device_gets_those_of_its_own_tasks():
    share = Offsets()._share(slice(1, None, 2), 0)
    torch.testing.assert_close(share.yc - share.xc, share.extras["offset"].expand(2, 5, 1))


def test_a_conditioning_keeps_them():
    model, offset = WithOffset(width=8).requires_grad_(False), BATCH.extras["offset"].double()
    predict = model.condition(BATCH.xc[:, :2], BATCH.yc[:, :2], offset=offset)
    updated = pickle.loads(pickle.dumps(predict)).update(BATCH.xc[:, 2:], BATCH.yc[:, 2:])
    torch.testing.assert_close(updated(BATCH.xt).mean, model(BATCH).mean)
    assert model.sample_functions(BATCH.xc, BATCH.yc, BATCH.xt, 2, offset=offset).shape == (2, 4, 3, 1)
    assert model.attention(BATCH.xc, BATCH.yc, BATCH.xt, offset=offset) == {}
    check_model(WithOffset(width=8), extras=BATCH.extras)


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ({}, "WithOffset.encode needs the further input 'offset'"),
        (BATCH.extras | {"ofset": BATCH.xc}, "takes no further input 'ofset'"),
        ({"offset": torch.zeros(1)}, r"'offset' must be a tensor with the 4 tasks along its first axis, got \[1\]"),
    ],
)
def test_a_mistake_is_named(extras, message):
    with pytest.raises(UsageError, match=message):
        WithOffset(width=8).condition(BATCH.xc, BATCH.yc, **extras)


@pytest.mark.slow
def test_a_run_scores_and_draws_with_them_and_a_baseline_without(recwarn):
    settings = {"trainer.max_steps": 1, "trainer.accelerator": "cpu"}
    run = np_lightning.fit({}, settings, model=WithOffset(width=8), data=Offsets(), run_dir="run")
    expected = torch.cat([run.model(b).log_prob(b.yt) / 3 for b in map(Offsets().batch, ["test"] * 2, range(2))]).mean()
    assert run.record["scores"]["test"]["log_likelihood"] == pytest.approx(expected.item(), abs=1e-5)
    assert run.record["preview"] and board_of("run").Scalars("val/lead_over_swapped_context")
    tests = Diagnostics(run.model, Offsets(), 2)
    assert tests.shifted(0)["model"] == pytest.approx(expected.item(), abs=1e-5) and tests.shifted(1) is None
    assert tests.joint("test")["tasks"] == 8 and not [each for each in recwarn if "does not read" in str(each.message)]

    with pytest.warns(UserWarning, match="CNP.encode does not read the task's offset"):
        assert np_lightning.fit({}, settings, model=models.CNP(width=8), data=Offsets(), run_dir="cnp").record[
            "preview"
        ]
