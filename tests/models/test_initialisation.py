import pytest
import torch

import np_lightning
from np_lightning.data import DigitsDataModule
from np_lightning.models import ISANP, MODELS, TNPD
from np_lightning.models.initialisation import align
from tests.helpers import small


@pytest.fixture(scope="module")
def batch():
    data = DigitsDataModule(batch_size=16)
    data.setup("fit")
    return data.batch("train", 0)


@pytest.mark.slow
@pytest.mark.parametrize("cls", MODELS)
def test_any_model_has_a_finite_loss_from_the_aligned_start(cls, batch):
    model = small(cls, dim_x=2, dim_y=1)
    align(model, batch)
    assert model.loss(batch).isfinite()


def test_aligned_tokens_differ_and_queries_start_as_context_points(batch):
    model, points = ISANP(dim_x=2), torch.cat([batch.xc, batch.yc], dim=-1).flatten(0, 1)
    assert model.context_embedding(points).std(dim=0).max() < 0.1
    align(model, batch)
    torch.testing.assert_close(model.context_embedding(points).std(dim=0), torch.ones(64), atol=1e-3, rtol=0)
    at_zero = model.context_embedding(torch.nn.functional.pad(batch.xt, (0, 1)))
    torch.testing.assert_close(model.query_embedding(batch.xt), at_zero, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_a_model_that_is_given_keeps_its_own_weights():
    model = small(TNPD)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    settings = {"start": "aligned", "trainer.max_steps": 1, "recipe.lr": 1e-12, "eval_batches": 1}
    run = np_lightning.fit("tasks/gp.yaml", settings, model=model)
    torch.testing.assert_close(run.model.state_dict(), before)
    assert run.record["settings"]["start"] == "default"
