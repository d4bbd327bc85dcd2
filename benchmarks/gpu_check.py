"""Check the suite on one GPU, time ISANP's step there, and write a record: `make gpu-check`.

Every job has a process of its own. They check and compile side by side, and then the timings run one at a time.
"""

import argparse
import contextlib
import math
import multiprocessing
import signal
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

import torch
from lightning.pytorch import Callback

import np_lightning
from benchmarks.training_step import SETTINGS, Race, race
from np_lightning.errors import RunStopped
from np_lightning.models import MODELS
from np_lightning.records.record import write_record
from np_lightning.testing import check_model
from tests.helpers import small

#: Seconds from the start by which a job must have compiled, and must have ended.
READY_BY, DONE_BY = 380, 450
AIM = 5  # times the plain reference's speed, for `step` on GP draws


class Bench:
    """The device, and how much to run on it."""

    def __init__(self, simulated):
        self.simulated, self.device = simulated, torch.device("cuda", 0)
        self.settings = {"threads": 1, "trainer.accelerator": "cuda", "trainer.enable_progress_bar": False}
        if simulated:
            from tests.simulated import simulated_device

            torch.compiler.set_stance("force_eager")  # no compiler knows that device
            self.device, self.parts = simulated_device.DEVICE, simulated_device
            self.settings |= {"data.batch_size": 2}

    def overrides(self, **more):
        if not self.simulated:
            return self.settings | more
        place = {"accelerator": self.parts.SimulatedAccelerator(), "strategy": self.parts.SimulatedStrategy()}
        return self.settings | {f"trainer.{name}": part for name, part in place.items()} | more

    def fit(self, config, folder, **more):
        length = {"trainer.max_steps": 4 if self.simulated else 200, "eval_batches": 1 if self.simulated else 10}
        size = {"model.width": 16} | ({} if config == "np_gp" else {"model.num_layers": 1}) if self.simulated else {}
        return np_lightning.fit(config, self.overrides(**length, **size, **more), run_dir=folder)


class StopHalfWay(Callback):
    def on_train_batch_start(self, trainer, *args):
        if trainer.global_step + 1 == trainer.max_steps // 2:
            signal.raise_signal(signal.SIGTERM)


def contract(bench, folder):
    failures = {}
    for cls in MODELS:
        try:
            check_model(small(cls) if bench.simulated else cls, on_device=bench.device)
        except Exception as error:
            failures[cls.__name__] = f"{type(error).__name__}: {error}"
    assert not failures, failures
    return {"models": len(MODELS)}


def stop_and_resume(bench, folder):
    stopping = {"trainer.callbacks": [StopHalfWay()]}  # a continuation needs it too, and starts past that step
    with contextlib.suppress(RunStopped):
        bench.fit("np_gp", folder / "broken", **stopping)
    assert (folder / "broken/last.ckpt").exists() and not (folder / "broken/result.json").exists()
    broken, whole = bench.fit("np_gp", folder / "broken", **stopping).model, bench.fit("np_gp", folder / "whole").model
    pairs = zip(broken.parameters(), whole.parameters(), strict=True)
    difference = max((first - second).abs().max().item() for first, second in pairs)
    assert difference < 5e-3, difference  # a GPU's sums come in no fixed order
    return {"largest_weight_difference": difference}


def precisions(bench, folder):
    scores = {}
    for config in ("isanp_gp", "local_isanp_gp"):  # with Adam, and with Muon and clipping
        for precision in ("32-true", "bf16-mixed", "16-mixed"):
            record = bench.fit(config, folder / config / precision, **{"trainer.precision": precision}).record
            scores[f"{config}, {precision}"] = score = record["scores"]["rbf"]["log_likelihood"]
            assert math.isfinite(score) and abs(score - scores[f"{config}, 32-true"]) < 0.3, scores
    return scores


def timing(config, setting, bench, folder, wait):
    # A CUDA graph is recorded at the second or third sight of each shape.
    timer = Race(1, 1, wait) if bench.simulated else Race(100, 60, wait)
    result = race(config, bench.overrides(**SETTINGS[setting]), timer)
    return result | {"speed_up": result["plain_ms"] / result["ours_ms"]}


CHECKS = {"contract": contract, "stop and resume": stop_and_resume, "mixed precision": precisions}
TIMINGS = {
    f"{config}, {setting}": partial(timing, config, setting)
    for config in ("isanp_gp", "isanp_emnist")
    for setting in ("step", "compiled", "eager")
}


def work(title, simulated, pipe):
    """Sends its outcome. A timing first sends None, and waits for its turn."""

    def wait():
        pipe.send(None)
        pipe.recv()

    job = CHECKS.get(title) or partial(TIMINGS[title], wait=wait)
    try:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):
            pipe.send({"passed": True, **job(Bench(simulated), Path(folder))})
    except Exception as error:
        traceback.print_exc()
        pipe.send({"passed": False, "error": f"{type(error).__name__}: {error}"[:2000]})


def run_jobs(simulated):
    context, started = multiprocessing.get_context("spawn"), time.monotonic()
    jobs = {}
    # Nothing compiles on the simulated device, so two timings are enough to try the turns.
    for title in [*CHECKS, *(["isanp_gp, step", "isanp_emnist, compiled"] if simulated else TIMINGS)]:
        ours, theirs = context.Pipe()
        jobs[title] = ours, context.Process(target=work, args=(title, simulated, theirs))
        jobs[title][1].start()
        theirs.close()

    def answer(title, deadline):
        pipe, process = jobs[title]
        with contextlib.suppress(EOFError):
            if pipe.poll(None if simulated else max(0, started + deadline - time.monotonic())):
                return pipe.recv()
        cause = "It ran out of time." if process.is_alive() else "Its process died."
        process.kill()
        return {"passed": False, "error": cause}

    outcomes = {title: answer(title, READY_BY) for title in jobs}
    for title in [title for title, outcome in outcomes.items() if outcome is None]:
        jobs[title][0].send("go")
        outcomes[title] = answer(title, DONE_BY)
    return outcomes, time.monotonic() - started


def run():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="The record, by default results/gpu_check.json.")
    parser.add_argument("--simulated", action="store_true", help="Run small on the tests' simulated device.")
    options = parser.parse_args()
    if not options.simulated and not torch.cuda.is_available():
        print('torch finds no CUDA GPU, so nothing was checked. ARGS="--simulated" tries the check itself.')
        return
    outcomes, seconds = run_jobs(options.simulated)
    for title, outcome in outcomes.items():
        facts = [f"{key} {value:.4g}" for key, value in outcome.items() if type(value) in (int, float)]
        print(f"{title:<24}{'passed' if outcome['passed'] else 'FAILED'}  {outcome.get('error', '; '.join(facts))}")
    if options.simulated:
        print("The device is simulated and nothing was compiled, so these times mean nothing.")
    elif speed_up := outcomes["isanp_gp, step"].get("speed_up"):
        print(f"On GP draws `step` has {speed_up:.1f} times the plain reference's speed. The aim is {AIM}.")

    out = options.out or Path("runs" if options.simulated else "results", "gpu_check.json")
    content = {"simulated": options.simulated, "seconds": seconds, **outcomes}
    write_record(out, "gpu_check", content, Bench(options.simulated).device)
    print(f"Record: {out}")
    sys.exit(not all(outcome["passed"] for outcome in outcomes.values()))


if __name__ == "__main__":
    run()
