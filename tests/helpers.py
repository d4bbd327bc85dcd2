import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import torch
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from np_lightning.storage.checkpoint_format import init_parameters
from np_lightning.storage.figures import figure_bytes
from np_lightning.storage.files import write_bytes

REPOSITORY = Path(__file__).parent.parent
SHARED_DATA = REPOSITORY.parent / "shared" / "data"
FIXTURES = Path(__file__).parent / "fixtures"
#: What each release wrote.
RELEASES = [Path(__file__).parent / "stored" / commit for commit in ("56c9153", "34d0e21", "51e90e3")]
FIRST_RELEASE, SECOND_RELEASE, THIRD_RELEASE = RELEASES

SMALL_TRANSFORMER = ["--model.width=16", "--model.num_layers=2", "--model.feedforward=16"]
QUICK = ["--eval_batches=3", "--threads=1", "--trainer.accelerator=cpu"]
SILENT = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)


def small(cls, **settings):
    sizes = {"width": 16, "num_layers": 2, "feedforward": 16, "num_rounds": 2, "max_inputs": 64}
    return cls(**{name: size for name, size in sizes.items() if name in init_parameters(cls)} | settings)


def fit_args(config, steps, run_dir="run", *more):
    small = ["--model.width=16"] if config.partition("_")[0] in POOLING else SMALL_TRANSFORMER
    if config == "table":
        small = []
    return ["fit", "--config", config, f"--trainer.max_steps={steps}", f"--run_dir={run_dir}", *small, *QUICK, *more]


POOLING = ("cnp", "canp", "np", "anp", "bnp", "banp", "ipnp")


def blank_the_boards_pictures(monkeypatch):
    for name in ("draw_preview", "draw_token_maps"):
        monkeypatch.setattr(f"np_lightning.training.board.{name}", lambda shown: Figure(figsize=(0.1, 0.1)))


def blank_the_saved_pictures(monkeypatch):
    """Those of run folders and reports."""
    monkeypatch.setattr("np_lightning.report.figure_bytes", lambda figure, kind: blank_picture(kind))
    monkeypatch.setattr(
        "np_lightning.training.fit.save_figure", lambda figure, path: write_bytes(path, blank_picture("png"))
    )


@functools.cache
def blank_picture(kind):
    return figure_bytes(Figure(figsize=(0.1, 0.1)), kind)


def start(*args, script=None):
    """A real process, in a process group of its own."""
    return subprocess.Popen(
        [sys.executable, *([str(script)] if script else ["-m", "np_lightning"]), *map(str, args)],
        env=os.environ | {"PYTHONPATH": str(REPOSITORY), "MASTER_ADDR": "127.0.0.1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process):
    try:
        return process.communicate(timeout=400)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, 9)
        raise


def succeed(process):
    output = finish(process)
    assert process.returncode == 0, output
    return output


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, finish(process)
        assert time.monotonic() < deadline
        time.sleep(0.01)


def checkpoint_of(run_dir):
    return torch.load(Path(run_dir, "last.ckpt"), weights_only=True)


def record_of(run_dir, name="result.json"):
    return json.loads(Path(run_dir, name).read_text(encoding="utf-8"))


def board_of(run_dir):
    return EventAccumulator(str(run_dir), size_guidance={"images": 0}).Reload()


def assert_same_weights(first, second, tolerance=0):
    weights = (checkpoint_of(run_dir)["state_dict"] for run_dir in (first, second))
    torch.testing.assert_close(*weights, atol=tolerance, rtol=0)
