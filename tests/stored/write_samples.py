"""Writes a sample of each kind of file that a release stores, with the answers that it gave.

Run it under the release's own code, from an empty folder, and keep the files in a folder named after the release:

    PYTHONPATH=RELEASE_CHECKOUT python write_samples.py
"""

import json
import os
import pickle
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import Callback

import np_lightning
from np_lightning import models
from np_lightning.cli import main
from np_lightning.errors import RunStopped
from np_lightning.integrations.botorch import NPModel
from np_lightning.integrations.sklearn import NPRegressor

SMALL = {"model.width": 16, "model.num_layers": 1, "model.feedforward": 16, "eval_batches": 2, "threads": 1}
SIX_STEPS = {"trainer.max_steps": 6, "trainer.val_check_interval": 2}
SUITE = """\
tasks:
  gp: {trainer.max_steps: 2, eval_batches: 1}
models:
  cnp: {model.width: 4, sweep: {recipe.lr: [0.001, 0.01]}}
"""


class StopAfterThreeSteps(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 2:
            os.kill(os.getpid(), signal.SIGTERM)


def write_runs(name, configs, settings):
    """NAME is finished, and NAME_stopped is the same run at step 3."""
    settings = SMALL | SIX_STEPS | settings
    np_lightning.fit(configs, settings, run_dir=name)
    with suppress(RunStopped):
        np_lightning.fit(configs, settings | {"trainer.callbacks": [StopAfterThreeSteps()]}, run_dir=f"{name}_stopped")


def write_table(rng):
    day = np.tile(np.arange(0, 60, 10), 20)
    height = np.repeat(rng.uniform(40, 90, 20), 6) / (1 + np.exp(3 - day / 10)) + rng.normal(0, 1, 120)
    plants = np.repeat([f"p{index}" for index in range(20)], 6)
    pd.DataFrame({"plant": plants, "day": day, "height": height.round(1)}).to_csv("plants.csv", index=False)
    columns = {"data.path": "plants.csv", "data.task": "plant", "data.x": "day", "data.y": "height"}
    write_runs("table", "table", columns)


def write_regressor(rng):
    frame = pd.DataFrame(
        {
            "heat": rng.uniform(30, 110, 36),
            "solvent": np.tile(["water", "ethanol", "acetone"], 12),
            "stirred": rng.choice(["yes", "no"], 36),
            "day": pd.date_range("2024-01-01", periods=36),
        }
    )
    y = 0.3 * frame.heat + 9 * (frame.solvent == "ethanol") + 4 * (frame.stirred == "yes") + rng.normal(0, 0.5, 36)
    regressor = NPRegressor().fit(frame[:30], y[:30])
    Path("frame_regressor.pickle").write_bytes(pickle.dumps(regressor))
    frame[30:].to_csv("frame_targets.csv", index=False)
    return [part.tolist() for part in regressor.predict(frame[30:], return_std=True)]


@torch.no_grad()
def write_conditioned():
    """Each reads 30 points of sin(2 x), and answers at five."""
    x, xt = (torch.linspace(-limit, limit, count)[None, :, None] for limit, count in [(2, 30), (1.5, 5)])
    y = (2 * x).sin() + 0.05 * torch.randn_like(x)
    summarising = models.KernelNP(max_exact=20)
    summarising.load_state_dict(np_lightning.load("kernel").state_dict())
    networks = {"kernel": np_lightning.load("kernel"), "kernel_large": summarising, "table": np_lightning.load("table")}
    networks |= {name: getattr(models, name)(width=8, num_samples=3) for name in ("ANP", "BNP")}
    for name in ("ISANP", "TNPA", "TNPND", "LatticeISANP", "GeneralISANP"):
        networks[name] = getattr(models, name)(width=8, num_layers=2, feedforward=8)
    networks["ConvCNP"] = models.ConvCNP(width=4, num_layers=2)
    conditioned = {name: network.eval().condition(x, y) for name, network in networks.items()}
    Path("conditioned.pickle").write_bytes(pickle.dumps(conditioned))
    answers = {
        name: [part.flatten().tolist() for part in (each(xt).mean, each(xt).stddev)]
        for name, each in conditioned.items()
    }

    surrogate = NPModel(x[0].double(), y[0].double())
    Path("botorch_model.pickle").write_bytes(pickle.dumps(surrogate))
    posterior = surrogate.posterior(xt[0].double(), observation_noise=True)
    return answers | {"botorch": [part.flatten().tolist() for part in (posterior.mean, posterior.variance.sqrt())]}


def write_samples():
    rng = np.random.default_rng(0)
    write_runs("muon", ["tnpd_gp", "recipes/muon.yaml"], {"keep_best": True})
    write_table(rng)
    Path("swept.yaml").write_text(SUITE)
    main(["reproduce", "--suite=swept.yaml", "--out=swept", "--workers=1"])
    torch.manual_seed(0)
    answers = {"frame_regressor": write_regressor(rng)} | write_conditioned()
    Path("answers.json").write_text(json.dumps(answers))
    shutil.copy(Path(np_lightning.__file__).parent / "pretrained/kernel.ckpt", "kernel.ckpt")

    shutil.rmtree("swept/report")
    for pattern in ("events.out.*", "*.png", "job.log", ".lock"):  # which no later release reads
        for file in Path().rglob(pattern):
            file.unlink()


if __name__ == "__main__":
    write_samples()
