from functools import partial

import pytest
import torch
from lightning.pytorch import Callback, Trainer
from torch._dynamo.utils import counters

import np_lightning
from np_lightning import models
from np_lightning.data import GPDataModule, WheelDataModule, WheelHistoryDataModule
from np_lightning.data.base import shapes_within
from np_lightning.nn import repeated
from np_lightning.nn.mlp import FullPrecisionMLP
from np_lightning.training.reseed import Reseed
from tests.helpers import SILENT, small

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def tracing_only(monkeypatch, request):
    """Graphs are captured as ever, but no machine code is made of them, which would take minutes."""
    compile, backend = torch.compile, getattr(request, "param", "eager")  # "aot_eager" traces the backward pass too
    monkeypatch.setattr(
        torch, "compile", lambda function, options=None, **rest: compile(function, backend=backend, **rest)
    )
    repeated._compiled.cache_clear()
    counters.clear()
    yield
    repeated._compiled.cache_clear()


class Losses(Callback):
    def __init__(self):
        self.values = []

    def on_train_batch_end(self, trainer, pl_module, outputs, *args):
        self.values.append(outputs["loss"].item())


def losses_of(make_model, data, steps, compiled):
    torch.manual_seed(0)
    model, losses = make_model(), Losses()
    model.compile_step(compiled)
    Trainer(accelerator="cpu", max_steps=steps, limit_val_batches=0, callbacks=[Reseed(0), losses], **SILENT).fit(
        model, data
    )
    return losses.values


class OneShape(GPDataModule):
    def padded_shapes(self):
        return [(12, 12)]


@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        *((cls, {}) for cls in models.MODELS if cls.static_shapes),
        (models.NP, {"train_samples": 1}),
        (models.TNPND, {"covariance": "low_rank"}),
        (models.LocalISANP, {"num_components": 2, "gated": True, "query_layers": 1}),
    ],
)
def test_every_models_step_is_one_graph_with_the_eager_loss(tracing_only, cls, settings):
    data = OneShape(max_points=12, batch_size=2)
    step, eager = (losses_of(partial(small, cls, **settings), data, 3, compiled) for compiled in (True, False))
    assert counters["stats"]["unique_graphs"] == 1 and not counters["graph_break"]
    assert step == pytest.approx(eager, rel=1e-5, abs=1e-4)


class WithGaps(OneShape):
    def make_batch(self, stream, index, rng):
        batch = super().make_batch(stream, index, rng)
        yc, yt = (part.abs().round() for part in (batch.yc, batch.yt))
        yc[:, 0] = yt[:, 0] = torch.nan
        return batch._replace(yc=yc, yt=yt)


@pytest.mark.parametrize(
    ("cls", "likelihood"),
    [
        (models.TNPND, None),
        (models.CNP, "low_rank(4)"),
        (models.NP, "negative_binomial"),
        (models.CNP, "hurdle"),
        (models.CNP, "categorical(9)"),
    ],
)
def test_a_step_with_gaps_and_a_likelihood_is_one_graph(tracing_only, cls, likelihood):
    make, data = partial(small, cls, likelihood=likelihood, accepts_missing=True), WithGaps(max_points=12, batch_size=2)
    step, eager = (losses_of(make, data, 2, compiled) for compiled in (True, False))
    assert counters["stats"]["unique_graphs"] == 1 and not counters["graph_break"]
    assert step == pytest.approx(eager, rel=1e-5, abs=1e-4)


def test_a_run_compiles_once_for_each_of_four_shapes(tracing_only):
    settings = {"trainer.max_steps": 40, "trainer.accelerator": "cpu", "model.width": 16, "eval_batches": 1}
    settings |= {"model.pre_depth": 1, "model.post_depth": 1, "model.decoder_depth": 2}
    step, eager = (np_lightning.fit("cnp_gp", settings | {"compile": how}, run_dir=str(how)) for how in ("step", False))
    assert counters["stats"]["unique_graphs"] == 4 and not counters["graph_break"]
    torch.testing.assert_close(step.model.state_dict(), eager.model.state_dict(), atol=1e-4, rtol=0)


def test_compiled_and_recomputed_blocks_give_the_eager_gradients(tracing_only):
    model, batch, gradients = small(models.ISANP), GPDataModule().batch("train", 0), []
    for compiled in (False, True):
        model.configure_blocks(compile=compiled, recompute=compiled)
        gradients.append(torch.autograd.grad(model.loss(batch), list(model.parameters())))
        assert bool(counters["stats"]["unique_graphs"]) == compiled
    torch.testing.assert_close(*gradients)


class FullPrecisionBlock(repeated.RepeatedBlock):
    def __init__(self):
        super().__init__()
        self.mlp = FullPrecisionMLP(1, 8, 1, 2)

    @repeated.hot
    def read(self, x):
        return self.mlp(x)


class Regression(models.NeuralProcess):
    """All in float32, so its gradient is the same under any autocast. That overflows float16."""

    def __init__(self):
        super().__init__()
        self.block = FullPrecisionBlock()

    def loss(self, batch):
        return 1e6 * (self.block.read(batch.xt) - batch.yt).square().sum()


@pytest.mark.parametrize("tracing_only", ["aot_eager"], indirect=True)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("how", ["blocks", "step"])
def test_compiling_keeps_the_backward_pass_of_float32_regions_in_float32(tracing_only, dtype, how):
    model, data, gradients = Regression(), OneShape(max_points=12, batch_size=2), []
    model.trainer = Trainer(accelerator="cpu", **SILENT)
    model.trainer.datamodule = data
    for compiled in (False, True):
        model.configure_blocks(compile=compiled and how == "blocks")
        model.compile_step(compiled and how == "step")
        with torch.autocast("cpu", dtype):
            loss = model.training_step(data.batch("train", 0).padded_to(12, 12), 0)
        gradients.append(torch.autograd.grad(loss, list(model.parameters())))
    assert counters["aot_autograd"]["ok"] == 1
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=0)


def test_a_batch_that_fits_no_shape_is_not_compiled(tracing_only):
    data = OneShape(max_points=400, batch_size=2)
    with pytest.warns(UserWarning, match="not compiled"):
        step = losses_of(partial(small, models.CNP), data, 3, True)
    assert step == losses_of(partial(small, models.CNP), data, 3, False) and not counters["stats"]["unique_graphs"]


@pytest.mark.parametrize("max_points", [7, 8, 9, 13, 50, 200])
def test_four_shapes_hold_every_size_that_the_protocol_draws(max_points):
    shapes = shapes_within(max_points)
    drawn = [(n, m) for n in range(3, max_points - 3) for m in range(3, max_points - n)]
    assert len(shapes) <= 4 and all(any(n <= a and m <= b for a, b in shapes) for n, m in drawn)


@pytest.mark.parametrize("cls", [partial(GPDataModule, train_targets=60), WheelDataModule, WheelHistoryDataModule])
def test_a_tasks_shapes_hold_its_batches(cls):
    data = cls(batch_size=1)
    shapes, later = data.padded_shapes(), (data.batch("train", index) for index in range(500, 540))
    assert len(shapes) <= 4
    assert all(any(batch.xc.shape[1] <= n and batch.xt.shape[1] <= m for n, m in shapes) for batch in later)
