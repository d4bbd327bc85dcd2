"""Uses the product on the simulated device, and writes each scenario's traceback, or None, to outcomes.json."""

import json
import os
import sys
import traceback
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from PIL import Image
from simulated_device import DEVICE, SimulatedAccelerator, SimulatedStrategy, backend

import np_lightning
from np_lightning import models
from np_lightning.cli import main
from np_lightning.data import GPDataModule
from np_lightning.distributions.supports import moved_inside
from np_lightning.evaluation.diagnose import diagnose
from np_lightning.likelihoods import LIKELIHOODS
from np_lightning.optim.recipe import Recipe
from np_lightning.storage.checkpoints import write_checkpoint
from np_lightning.storage.restoring import checkpoint_of
from np_lightning.storage.size_limits import values_in
from np_lightning.testing import check_model
from np_lightning.training.token_maps import token_maps
from tests.fixtures.offsets import Offsets, WithOffset
from tests.helpers import (
    FIXTURES,
    SILENT,
    assert_same_weights,
    blank_the_boards_pictures,
    blank_the_saved_pictures,
    fit_args,
    record_of,
    small,
)

ON_DEVICE = f"--config={Path(__file__).with_name('trainer.yaml')}"


def command(*args):
    main([str(arg) for arg in args if arg != "--trainer.accelerator=cpu"])


class Reads(Callback):
    def __init__(self):
        self.so_far = []

    def on_train_batch_start(self, *args):
        self.so_far.append(backend.reads)


class InSupport(GPDataModule):
    """Counts for a model of counts, and so on."""

    def make_batch(self, stream, index, rng):
        batch = super().make_batch(stream, index, rng)
        return batch._replace(yc=moved_inside(self.support, batch.yc), yt=moved_inside(self.support, batch.yt))


def train(model, on_device=True, steps=3):
    reads, data = Reads(), InSupport(batch_size=2, val_batches=1, max_points=12, exact_targets=True)
    data.support = model.output_likelihood.support
    place = (
        {"accelerator": SimulatedAccelerator(), "strategy": SimulatedStrategy()}
        if on_device
        else {"accelerator": "cpu"}
    )
    Trainer(max_steps=steps, callbacks=reads, num_sanity_val_steps=0, gradient_clip_val=1, **place, **SILENT).fit(
        model, data
    )
    return model.scores["val"]["log_likelihood"], np.diff(reads.so_far).tolist()


def trains_as_on_the_cpu(cls, optimizer="adam", **settings):
    outcomes = []
    for on_device in (True, False):
        torch.manual_seed(0)
        model = small(cls, **settings)
        model.recipe = Recipe(optimizer)
        outcomes.append(train(model, on_device))
    (score, reads), (expected, _) = outcomes
    assert score == pytest.approx(expected, rel=1e-3, abs=1e-3)
    # What needs float64 may have to run on the CPU, and a model without static shapes has to read its sizes.
    needs_float64 = settings.get("covariance") or settings.get("likelihood") in ("negative_binomial", "low_rank")
    if cls.static_shapes and (backend.has_float64 or not needs_float64):
        assert reads == [0, 0], "a step that does not log has read from the device"


def extras_reach_the_device():
    model, data = WithOffset(width=8), Offsets()
    place = {"accelerator": SimulatedAccelerator(), "strategy": SimulatedStrategy()}
    Trainer(max_steps=1, **place, **SILENT).fit(model, data)
    batch = data.batch("val", 0)
    assert model.to(DEVICE).condition(batch.xc, batch.yc, **batch.extras)(batch.xt).mean.isfinite().all()


def maps_tokens_as_on_the_cpu():
    model, data = small(models.LocalISANP), GPDataModule(val_batches=1, max_points=8)
    ours, expected = (token_maps(model.to(device), data)["in_use"] for device in (DEVICE, "cpu"))
    assert ours == pytest.approx(expected, rel=1e-3)


class Planted(models.CNP):
    def decode(self, state, xt, mask):
        return super().decode(state, xt + torch.zeros(xt.shape), mask)


class Peeking(models.CNP):
    def loss(self, batch):
        return super().loss(batch) * (1 + 0 * batch.yc.sum().item())


def planted_faults_are_caught():
    train(small(Planted), on_device=False)
    with pytest.raises(RuntimeError, match="same device"):
        train(small(Planted))
    assert train(small(Peeking))[1] == [1, 1]
    values, rows = torch.zeros(3, device=DEVICE), torch.tensor([0, 2])
    values[rows] = values[rows] + 1
    with pytest.raises(RuntimeError, match="same device"):
        values[rows] = torch.ones(2)


def likelihood_works(likelihood):
    trains_as_on_the_cpu(models.CNP, likelihood=likelihood)
    model = small(models.CNP, likelihood=likelihood).requires_grad_(False)
    x, answers = torch.rand(2, 4, 1), []
    y = moved_inside(model.output_likelihood.support, 3 * x)
    for device in ("cpu", DEVICE):
        prediction = model.to(device).condition(x, y)(x)
        parts = [prediction.mean, prediction.stddev, prediction.icdf(0.8), prediction.cdf(y.to(device))]
        assert prediction.log_prob(prediction.sample((2,))).isfinite().all()
        answers.append(torch.stack(parts).cpu())
    torch.testing.assert_close(*answers, atol=1e-4, rtol=1e-4)


def completes_as_on_the_cpu():
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(26, 30, 3), dtype=np.uint8))
    ours, expected = (np_lightning.complete(picture, keep=0.5, device=device).mean for device in ("sim", "cpu"))
    np.testing.assert_allclose(ours, expected, atol=1e-3)


def suggests_as_on_the_cpu():
    table = pd.DataFrame({"heat": np.linspace(0, 1, 8)}).eval("crop = sin(3 * heat)")
    options = {"x": "heat", "y": "crop", "count": 2, "candidates": pd.DataFrame({"heat": np.linspace(0.03, 0.97, 9)})}
    for goal in ("maximize", "explore"):
        ours, expected = (
            np_lightning.suggest(table, device=each, **options, **{goal: True}) for each in ("sim", "cpu")
        )
        pd.testing.assert_frame_equal(ours, expected, atol=1e-3)


def diagnoses_as_on_the_cpu():
    write_checkpoint(checkpoint_of(small(models.TNPD)), Path("small.ckpt"))
    Path("short.yaml").write_text("data: {class_path: GPDataModule, init_args: {max_points: 8}}")
    for device in ("sim", "cpu"):
        diagnose(
            "small.ckpt", device, "short.yaml", batches=1, shifts=[1], widths=[2], context_sizes=[5], device=device
        )
    ours, expected = (numbers_in(record_of(device, "diagnose.json")["results"]) for device in ("sim", "cpu"))
    assert ours and ours == pytest.approx(expected, abs=1e-2)


def numbers_in(results):
    return [value for value in values_in(results) if isinstance(value, float)]


def stop_resume_and_test():
    hooks = ["--import", FIXTURES / "hooks.py", "--trainer.callbacks+=hooks.Saboteur", "--recipe.optimizer=muon"]
    arguments = fit_args("np_gp", 6, "broken", ON_DEVICE, "--eval_batches=1", "--model.num_samples=3", *hooks)
    os.environ["SABOTAGE"] = "SIGTERM@3"
    with pytest.raises(SystemExit, match="143"):
        command(*arguments)
    del os.environ["SABOTAGE"]
    command(*arguments)
    command(*arguments, "--run_dir=whole")
    assert_same_weights("broken", "whole")
    command("test", "--ckpt_path=broken", ON_DEVICE, "--eval_batches=1", "--out=tested/result.json")
    assert record_of("tested")["scores"] == record_of("broken")["scores"]
    assert record_of("tested")["hardware"]["device"] == record_of("broken")["hardware"]["device"] == "sim"


def predicts_as_on_the_cpu(model):
    day = 1e9 + np.tile(np.arange(6.0), 8)  # which float32 cannot tell apart
    table = pd.DataFrame({"unit": np.repeat(np.arange(8), 6), "day": day, "wear": 1e7 + np.sin(day)})
    table.to_csv("table.csv", index=False)
    if model == "table":
        columns = ["--data.path=table.csv", "--data.task=unit", "--data.x=day", "--data.y=wear"]
        command(*fit_args("table", 2, "table", ON_DEVICE, "--eval_batches=1", "--data.batch_size=2", *columns))
    for device in ("sim", "cpu"):
        columns = ["--context=table.csv", "--task=unit", "--x=day", "--y=wear", "--grid=4"]
        command("predict", f"--model={model}", *columns, f"--device={device}", f"--out={device}.csv")
    np.testing.assert_allclose(pd.read_csv("sim.csv"), pd.read_csv("cpu.csv"), atol=1e-3, rtol=0)

    network = np_lightning.load(model).to(DEVICE)
    x, y = (torch.tensor(table[name][:6].to_numpy())[None, :, None] for name in ("day", "wear"))
    prediction = network.condition(x, y, torch.ones(1, 6, dtype=torch.bool))(x)
    assert prediction.log_prob(y.to(prediction.mean.device)).isfinite().all()
    assert network.sample_functions(x, y, x[:, :2], 2).shape == (2, 1, 2, 1)


def decides_as_on_the_cpu(kind, *flags):
    for device in ("sim", "cpu"):
        command(kind, *flags, "--steps=3", "--report=false", f"--device={device}", f"--out={device}")
    (ours,), (expected,) = (record_of(device, f"{kind}.json")["results"].values() for device in ("sim", "cpu"))
    key = "mean" if kind == "bo" else "regret"
    assert ours[key] == pytest.approx(expected[key], abs=1e-3)


SCENARIOS = {
    **{cls.__name__: partial(trains_as_on_the_cpu, cls) for cls in models.MODELS},
    "low-rank TNP-ND": partial(trains_as_on_the_cpu, models.TNPND, covariance="low_rank"),
    "mixture, Muon": partial(trains_as_on_the_cpu, models.LocalISANP, "muon", num_components=2),
    "extras": extras_reach_the_device,
    "token maps": maps_tokens_as_on_the_cpu,
    "planted faults": planted_faults_are_caught,
    "contract": lambda: check_model(small(models.TNPA), on_device=DEVICE),
    "counts": lambda: check_model(small(models.NP, likelihood="negative_binomial"), on_device=DEVICE),
    **{name: partial(likelihood_works, name) for name in LIKELIHOODS if name not in ("gaussian", "categorical")},
    "categorical": partial(likelihood_works, "categorical(3)"),
    "complete": completes_as_on_the_cpu,
    "suggest": suggests_as_on_the_cpu,
    "diagnose": diagnoses_as_on_the_cpu,
    "resume and test": stop_resume_and_test,
    "predict by kernel": partial(predicts_as_on_the_cpu, "kernel"),
    "table": partial(predicts_as_on_the_cpu, "table"),
    "bandit": partial(decides_as_on_the_cpu, "bandit", "--model=wheel", "--runs=2", "--deltas=0.7"),
    "bo": partial(decides_as_on_the_cpu, "bo", "--model=gp-1d", "--functions=1", "--kernels=rbf", "--repeats"),
}

if __name__ == "__main__":
    backend.has_float64, home, outcomes = sys.argv[1] == "float64", Path.cwd(), {}
    blank_the_boards_pictures(pytest.MonkeyPatch())
    blank_the_saved_pictures(pytest.MonkeyPatch())
    for title in sys.argv[2:] or SCENARIOS:
        (home / title).mkdir()
        os.chdir(home / title)
        try:
            SCENARIOS[title]()
            outcomes[title] = None
        except BaseException:
            outcomes[title] = traceback.format_exc()
    (home / "outcomes.json").write_text(json.dumps(outcomes))
