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

from np_lightning.cli import main
from np_lightning.experiments.stand_ins import write_emnist_layout
from np_lightning.models import LocalISANP
from np_lightning.training import board
from tests.benchmarks.matmul_share import matmul_rate, now, step_operations
from tests.reference.plain import plain_model

CONFIGS = [f"{model}_{task}" for task in ("gp", "emnist") for model in ("isanp", "tnpd", "local_isanp")]
WARM_UP_STEPS, RATE_SAMPLES = 3, 10
TIMED_STEPS = {"gp": 100, "emnist": 12}
SETTINGS = {
    "eager": [],
    "compiled": ["--compile=true"],
    "compiled+bf16": ["--compile=true", "--trainer.precision=bf16-mixed"],
}


class Timed(Exception):
    """Ends the run before its test, with its cells of the table."""


class Race(Callback):
    def __init__(self, steps: int):
        self.steps, self.ours, self.theirs, self.rates, self.batches = steps, [], [], [], []

    def on_train_start(self, trainer: Trainer, model):
        self.plain = None
        if not isinstance(model, LocalISANP):  # which has no original
            floored = model.hparams.std_floor > 0
            self.plain = plain_model(type(model).__name__, model.dim_x, model.dim_y, floored=floored).to(model.device)
            self.optimizer = torch.optim.Adam(self.plain.parameters(), 5e-4)
        self.graphs, self.handed_over = 0, now()

    def on_train_batch_end(self, trainer, model, outputs, batch, batch_idx):
        started = now()
        if self.graphs < counters["stats"]["unique_graphs"]:  # a new shape was compiled, which a long run pays for once
            self.graphs, self.handed_over = counters["stats"]["unique_graphs"], now()
            return
        self.ours.append(started - self.handed_over)
        if self.plain:
            self.optimizer.zero_grad()
            (-self.plain(batch.xc, batch.yc, batch.xt).log_prob(batch.yt).sum(dim=-1).mean()).backward()
            self.optimizer.step()
        self.theirs.append(now() - started)
        self.batches.append(batch)
        if batch_idx % (self.steps // RATE_SAMPLES) == 0:
            self.rates.append(matmul_rate(model.device))
        if len(self.ours) == WARM_UP_STEPS + self.steps:
            raise Timed(*self.cells(model))
        self.handed_over = now()

    def cells(self, model):
        ours, plain = (mean(times[WARM_UP_STEPS:]) for times in (self.ours, self.theirs))
        reached, rate = step_operations(model, self.batches[WARM_UP_STEPS:]) / ours, median(self.rates)
        beside = [f"{1e3 * plain:.0f}", f"{plain / ours:.2f}"] if self.plain else ["", ""]
        return f"{1e3 * ours:.0f}", *beside, f"{reached / 1e9:.0f} of {rate / 1e9:.0f}", f"{reached / rate:.0%}"


def race(config, setting, threads, folder):
    task = config.rpartition("_")[2]
    args = ["fit", f"--config={config}", f"--run_dir={folder}/run", "--overwrite", f"--threads={threads}"]
    args += ["--trainer.enable_progress_bar=false", "--checkpoint_seconds=1e6", *SETTINGS[setting]]
    args += [f"--trainer.callbacks+={__name__}.Race", f"--trainer.callbacks.steps={TIMED_STEPS[task]}"]
    try:
        main(args + ([f"--data.root={folder}"] if task == "emnist" else []))
    except Timed as result:
        return result.args


def run():
    native_bf16 = torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configs", nargs="+", default=CONFIGS)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS)[: 3 if native_bf16 else 2])
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    # A run draws a picture every few minutes at most, which would weigh far too much in so few steps.
    board.FIRST_PICTURE_GAP_SECONDS = 1e6

    print("| Config | Setting | Ours, ms | Plain, ms | Speed-up | GFLOP/s | Share |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        write_emnist_layout(Path(folder))  # a step's time does not depend on what the pixels show
        for config in options.configs:
            for setting in options.settings:
                with contextlib.redirect_stdout(None):
                    cells = race(config, setting, options.threads, folder)
                print(f"| {config} | {setting} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    run()
