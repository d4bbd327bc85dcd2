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

SMALL = {"model.width": 16, "model.num_layers": 1, "model.feedforward": 16}
SIX_STEPS = {"trainer.max_steps": 6, "trainer.val_check_interval": 2, "eval_batches": 2, "threads": 1}
TINY = {"width": 8, "num_layers": 2, "feedforward": 8}
#: For each likelihood, what makes its outputs from a real number.
LIKELIHOODS = {
    "mixture": lambda y: y,
    "student_t": lambda y: y,
    "bernoulli": lambda y: (y > 0).float(),
    "categorical(3)": lambda y: (y + 1).round().clamp(0, 2),
    "negative_binomial": lambda y: (2 * y).exp().round(),
    "hurdle": torch.relu,
}
SUITE = """\
tasks:
  gp: {trainer.max_steps: 2, eval_batches: 1}
models:
  cnp: {model.width: 4, sweep: {recipe.lr: [0.001, 0.01]}}
"""


class StopAfterThreeSteps(Callback):
    changes_result = False

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 2:
            os.kill(os.getpid(), signal.SIGTERM)


def write_runs(name, configs, settings):
    """NAME is finished, and NAME_stopped is the same run at step 3."""
    settings = SIX_STEPS | settings
    np_lightning.fit(configs, settings, run_dir=name)
    with suppress(RunStopped):
        np_lightning.fit(configs, settings | {"trainer.callbacks": [StopAfterThreeSteps()]}, run_dir=f"{name}_stopped")


def write_table(rng):
    day = np.tile(np.arange(0, 60, 10), 20)
    height = np.repeat(rng.uniform(40, 90, 20), 6) / (1 + np.exp(3 - day / 10)) + rng.normal(0, 1, 120)
    plants = np.repeat([f"p{index}" for index in range(20)], 6)
    pd.DataFrame({"plant": plants, "day": day, "height": height.round(1)}).to_csv("plants.csv", index=False)
    columns = {"data.path": "plants.csv", "data.task": "plant", "data.x": "day", "data.y": "height"}
    write_runs("table", "table", columns | {"model.max_inputs": 20})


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


def write_forecaster(rng):
    """Counts with a weekly season and a stated limit, in a time zone. It answers for the following week."""
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=63, tz="Europe/Berlin")})
    sold = rng.poisson(np.where(days.day.dt.day_of_week < 5, 30, 2))
    regressor = NPRegressor(period="7D", limits=(0, None)).fit(days[:56], sold[:56])
    Path("forecaster.pickle").write_bytes(pickle.dumps((regressor, days[56:])))
    return [part.tolist() for part in regressor.predict(days[56:], return_std=True)]


def conditioned_kernels(x, y):
    """One for each part that only some contexts get: inducing points, local kriging, outliers, uneven noise."""
    kernel, summarising = np_lightning.load("kernel"), models.KernelNP(max_exact=20)
    summarising.load_state_dict(kernel.state_dict())
    dense = torch.linspace(-2, 2, 120)[None, :, None]
    noisy = (2 * dense).sin() + (dense - 2).exp() * torch.randn_like(dense)
    return {
        "kernel": kernel.condition(x, y),
        "kernel_large": summarising.eval().condition(x, y),
        "kernel_kriged": summarising.condition(dense, (2 * dense).sin() + 0.3 * (30 * dense).sin()),
        "kernel_outlier": kernel.condition(x, y.index_fill(1, torch.tensor(7), 500)),
        "kernel_heteroscedastic": kernel.condition(dense, noisy),
    }


@torch.no_grad()
def write_conditioned():
    """Each reads noisy points of sin(2 x), and answers at five."""
    x, xt = (torch.linspace(-limit, limit, count)[None, :, None] for limit, count in [(2, 30), (1.5, 5)])
    y = (2 * x).sin() + 0.05 * torch.randn_like(x)
    networks = {name: getattr(models, name)(width=8, num_samples=3) for name in ("ANP", "BNP")}
    for name in ("ISANP", "TNPA", "TNPND", "LocalISANP", "LatticeISANP", "StreamISANP", "GeneralISANP"):
        networks[name] = getattr(models, name)(**TINY)
    networks["ConvCNP"] = models.ConvCNP(width=4, num_layers=2)
    conditioned = {name: network.eval().condition(x, y) for name, network in networks.items()}
    conditioned |= conditioned_kernels(x, y)
    conditioned["table"] = np_lightning.load("table").condition(x[:, :6], y[:, :6])
    conditioned["updated"] = networks["StreamISANP"].condition(x[:, :20], y[:, :20]).update(x[:, 20:], y[:, 20:])
    for name, outputs in LIKELIHOODS.items():
        conditioned[name] = models.TNPD(likelihood=name, **TINY).eval().condition(x, outputs(y))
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
    write_runs("muon", ["tnpd_gp", "recipes/muon.yaml"], SMALL | {"keep_best": True, "model.likelihood": "student_t"})
    write_table(rng)
    Path("swept.yaml").write_text(SUITE)
    main(["reproduce", "--suite=swept.yaml", "--out=swept", "--workers=1"])
    torch.manual_seed(0)
    answers = {"frame_regressor": write_regressor(rng), "forecaster": write_forecaster(rng)} | write_conditioned()
    Path("answers.json").write_text(json.dumps(answers))
    shutil.copy(Path(np_lightning.__file__).parent / "pretrained/kernel.ckpt", "kernel.ckpt")

    shutil.rmtree("swept/report")
    for pattern in ("events.out.*", "*.png", "job.log", ".lock"):  # which no later release reads
        for file in Path().rglob(pattern):
            file.unlink()


if __name__ == "__main__":
    write_samples()
