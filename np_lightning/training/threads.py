"""Fewer threads while other work holds the cores.

Torch's threads wait for each other by spinning. If one has lost its core, each of a step's thousand operations
waits for the scheduler, and the step takes ten times as long as on one thread, or more.
"""

import os
import time
from collections import deque
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from tqdm import tqdm

SECONDS_BETWEEN_TRIALS, TRIAL_SECONDS = 10.0, 0.04
#: Torch gives a thread at least this many elements.
GRAIN = 32_768


class YieldThreads(Callback):
    """For a run on the CPU whose number of threads nobody has set."""

    def __init__(self) -> None:
        self.most = torch.get_num_threads()
        self._next_trial, self._said = 0.0, False
        self._latest: deque[int] = deque(maxlen=3)  # one trial can fall in a lull

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *args: Any, **kwargs: Any) -> None:
        if time.monotonic() < self._next_trial or self.most == 1 or "OMP_NUM_THREADS" in os.environ:
            return
        if pl_module.device.type == "cpu":
            self._latest.append(self._threads_that_pay())
            torch.set_num_threads(threads := min(self._latest))
            if threads < self.most and not self._said:
                tqdm.write(f"The cores are busy, so the run uses {threads} of {self.most} threads until they are free.")
                self._said = True
        self._next_trial = time.monotonic() + SECONDS_BETWEEN_TRIALS

    on_test_batch_start = on_train_batch_start

    def _threads_that_pay(self) -> int:
        threads, alone = self.most, seconds_per_operation(1, self.most * GRAIN)
        while threads > 1 and seconds_per_operation(threads, self.most * GRAIN) > 2 * alone:
            threads //= 2
        return threads


def seconds_per_operation(threads: int, size: int) -> float:
    torch.set_num_threads(threads)
    values, count, started = torch.zeros(size), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < TRIAL_SECONDS:
        values.add_(1)
        count += 1
    return elapsed / max(count, 1)
