"""A pickle that is written today names no internals, so that they can change tomorrow."""

import io
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import np_lightning
from np_lightning import models
from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.storage.units import Units
from tests.helpers import small

pytestmark = pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining")
X = torch.linspace(-2, 2, 12)[None, :, None]


def reopened(thing):
    """The copy, and the modules that its pickle names, apart from torch's, numpy's and the standard library's."""
    named = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    copy = Listing(io.BytesIO(pickle.dumps(thing))).load()
    return copy, {name for name in named if name.partition(".")[0] not in ("torch", "numpy", "collections")}


def assert_alike(first, second, xt=0.9 * X):
    torch.testing.assert_close(*((each(xt).mean, each(xt).stddev) for each in (first, second)), atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("cls", models.MODELS)
def test_a_conditioned_model_names_only_its_own_module_and_answers_the_same(cls):
    predict = small(cls).requires_grad_(False).condition(X, X.sin())
    generator = torch.manual_seed(1).get_state()
    copy, modules = reopened(predict)
    assert modules == {"np_lightning.models.conditioned"}
    assert torch.equal(torch.get_rng_state(), generator)
    assert_alike(copy, predict)
    assert_alike(reopened(copy)[0], predict)


@torch.no_grad()
@pytest.mark.parametrize("cls", [models.StreamISANP, models.TNPD])
def test_float64_units_a_likelihood_and_updates_are_kept(cls):
    model, x = small(cls, likelihood="student_t").double(), X.double()
    for weight in model.parameters():
        weight /= 3
    model.units = Units([0.5], [2.0], [-5.0], [3.0])
    predict = model.condition(x, x.sin()).update(x + 0.1, x.cos())
    copy, modules = reopened(predict)
    assert modules == {"np_lightning.models.conditioned"}
    assert_alike(copy.update(x, x), predict.update(x, x))


def test_a_stream_keeps_its_sums_and_none_of_its_points():
    model = small(models.StreamISANP)
    few, many = (len(pickle.dumps(model.condition(*torch.rand(2, 1, count, 1)))) for count in (3, 3000))
    assert many == pytest.approx(few, abs=500)


@pytest.mark.slow
def test_conditionings_of_one_model_share_its_weights():
    model = models.CNP()
    one, ten = (len(pickle.dumps([model.condition(X, X) for _ in range(count)])) for count in (1, 10))
    assert ten < 2 * one


def doubled(module, arguments, output):
    return 2 * output


@torch.no_grad()
@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.embedding.__setitem__(1, nn.Tanh()),
        lambda model: model.embedding.append(nn.LayerNorm(model.hparams["width"])),
        lambda model: model.embedding.register_forward_hook(doubled),
        lambda model: setattr(next(each for each in model.modules() if isinstance(each, nn.LayerNorm)), "eps", 1.0),
    ],
    ids=["replaced", "added", "hooked", "set"],
)
def test_a_model_that_was_changed_by_hand_keeps_its_change(change):
    change(model := small(models.TNPD))
    predict = model.condition(X, X.sin())
    assert_alike(reopened(predict)[0], predict)


def test_a_regressor_names_only_its_own_module():
    x = X[0].numpy()
    regressor = NPRegressor(np_lightning.load("kernel")).fit(x, np.sin(x[:, 0]))
    copy, modules = reopened(regressor)
    assert modules == {"np_lightning.integrations.sklearn"}
    np.testing.assert_equal(copy.predict(x), regressor.predict(x))
