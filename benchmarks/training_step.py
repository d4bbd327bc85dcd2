"""Time a training step beside the plain reference model's: `make bench`.

The two take turns on the same batches, so a noisy machine slows both alike. Our side includes making the batch,
Lightning's loop and all of `fit`'s callbacks. The plain side is forward, backward and default Adam in float32.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path
from statistics import mean, median

import torch
from lightning.pytorch import Callback, Trainer
from torch._dynamo.utils import counters

import np_lightning
from benchmarks.matmul_share import matmul_rate, now, step_operations
from np_lightning.models import LocalISANP
from np_lightning.runtime.cpu import tune_cpu
from np_lightning.suites.generated_images import write_emnist_layout
from np_lightning.training import board
from tests.reference.plain import plain_model

CONFIGS = [f"{model}_{task}" for task in ("gp", "emnist") for model in ("isanp", "tnpd", "local_isanp")]
RATE_SAMPLES = 10
TIMED_STEPS = {"gp": 100, "emnist": 12}
SETTINGS = {
    "eager": {},
    "compiled": {"compile": True},
    "step": {"compile": "step"},
    "compiled+bf16": {"compile": True, "trainer.precision": "bf16-mixed"},
    "step+bf16": {"compile": "step", "trainer.precision": "bf16-mixed"},
}


class Timed(Exception):
    """Ends the run before its test."""


class Race(Callback):
    """``wait`` is called once, after the warm-up, and returns when the machine is free."""

    def __init__(self, steps, warm_up=3, wait=lambda: None):
        self.steps, self.warm_up, self.wait = steps, warm_up, wait
        self.ours, self.theirs, self.rates, self.batches = [], [], [], []

    def on_train_start(self, trainer: Trainer, model):
        self.plain = None
        if not isinstance(model, LocalISANP):  # which has no original
            floored = model.hparams.std_floor > 0
            self.plain = plain_model(type(model).__name__, model.dim_x, model.dim_y, floored=floored).to(model.device)
            self.optimizer = torch.optim.Adam(self.plain.parameters(), 5e-4)
        self.graphs, self.handed_over = counters["stats"]["unique_graphs"], now()

    def on_train_batch_end(self, trainer, model, outputs, batch, batch_idx):
        ours = now() - self.handed_over
        started = now()
        if self.plain:
            self.optimizer.zero_grad()
            (-self.plain(batch.xc, batch.yc, batch.xt).log_prob(batch.yt).sum(dim=-1).mean()).backward()
            self.optimizer.step()
        theirs = now() - started
        # A step that compiles is left out, since a long run pays for it once.
        compiled, self.graphs = self.graphs < counters["stats"]["unique_graphs"], counters["stats"]["unique_graphs"]
        if trainer.global_step == self.warm_up:
            self.wait()
        elif trainer.global_step > self.warm_up and not compiled:
            if len(self.ours) % max(1, self.steps // RATE_SAMPLES) == 0:
                self.rates.append(matmul_rate(model.device))
            self.ours.append(ours)
            self.theirs.append(theirs)
            self.batches.append(batch)
        if len(self.ours) == self.steps:
            self.result = {
                "ours_ms": 1e3 * mean(self.ours),
                "plain_ms": 1e3 * mean(self.theirs) if self.plain else None,
                "gflops": step_operations(model, self.batches) / mean(self.ours) / 1e9,
                "matmul_gflops": median(self.rates) / 1e9,
            }
            raise Timed
        self.handed_over = now()


def race(config, overrides, timer):
    # A run's early pictures would weigh far too much in so few steps.
    board.EARLY_PICTURES = ()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None), contextlib.suppress(Timed):
        settings = {"trainer.enable_progress_bar": False, "checkpoint_seconds": 1e6, "trainer.callbacks": [timer]}
        if config.endswith("emnist"):
            write_emnist_layout(Path(folder))  # a step's time does not depend on what the pixels show
            settings["data.root"] = folder
        np_lightning.fit(config, settings | overrides, run_dir=Path(folder, "run"))
    return timer.result


def cells(ours_ms, plain_ms, gflops, matmul_gflops):
    beside = [f"{plain_ms:.0f}", f"{plain_ms / ours_ms:.2f}"] if plain_ms else ["", ""]
    return f"{ours_ms:.0f}", *beside, f"{gflops:.0f} of {matmul_gflops:.0f}", f"{gflops / matmul_gflops:.0%}"


def run():
    native_bf16 = torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configs", nargs="+", default=CONFIGS)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS)[: 4 if native_bf16 else 3])
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    tune_cpu()
    print("| Config | Setting | Ours, ms | Plain, ms | Speed-up | GFLOP/s | Share |\n" + "|---" * 7 + "|")
    for config in options.configs:
        for setting in options.settings:
            timer = Race(TIMED_STEPS[config.rpartition("_")[2]])
            result = race(config, SETTINGS[setting] | {"threads": options.threads}, timer)
            print(f"| {config} | {setting} | {' | '.join(cells(**result))} |", flush=True)


if __name__ == "__main__":
    run()
