"""Running Lightning inside someone else's process, such as a notebook's, and leaving that as it was."""

import logging
import os
import random
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException

from np_lightning.errors import STOP_SIGNALS, RunStopped

#: Lightning's advice that does not apply to generated, endless, seeded batches.
IRRELEVANT_WARNINGS = (
    "LightningCLI's args parameter",
    ".*does not have many workers",
    ".*LeafSpec.*",
    "You're resuming from a checkpoint that ended before the epoch ended",
    "`.*_step` returned `None`",
    "Experiment logs directory .* exists",
    "[GT]PU available but not used",  # the run says so itself, and why
)
LOG_LEVELS = {
    **dict.fromkeys(
        ("lightning.pytorch", "lightning.fabric", "lightning.pytorch.utilities.rank_zero"), logging.WARNING
    ),
    "torch.utils.cpp_extension": logging.ERROR,  # remarks that a CPU has no CUDA
}


@contextmanager
def contained_lightning() -> Iterator[None]:
    """Hide Lightning's adverts and irrelevant advice, turn its exits into exceptions, and undo its global settings."""
    with ExitStack() as undo:
        _keep_process_state(undo)
        _keep_torch_state(undo)
        for name, level in LOG_LEVELS.items():
            undo.callback(logging.getLogger(name).setLevel, logging.getLogger(name).level)
            logging.getLogger(name).setLevel(level)
        undo.enter_context(warnings.catch_warnings())
        for message in IRRELEVANT_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            yield
        except SIGTERMException:
            raise RunStopped("Stopped by SIGTERM.", 128 + signal.SIGTERM) from None
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise


def _keep_process_state(undo: ExitStack) -> None:
    def restore_unless_distributed(environment: dict[str, str], rank: int) -> None:
        # The ranks of a script go on together, and its next run finds them by these.
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            for name in set(os.environ) - set(environment):
                del os.environ[name]
            os.environ.update(environment)
            rank_zero_only.rank = rank  # type: ignore[attr-defined]

    undo.callback(restore_unless_distributed, dict(os.environ), rank_zero_only.rank)  # type: ignore[attr-defined]
    undo.callback(random.setstate, random.getstate())
    undo.callback(np.random.set_state, np.random.get_state())
    if threading.current_thread() is not threading.main_thread():  # which alone may set a signal's handler
        return
    for number in STOP_SIGNALS:
        if (handler := signal.getsignal(number)) is not None:
            undo.callback(signal.signal, number, handler)


def _keep_torch_state(undo: ExitStack) -> None:
    undo.callback(torch.set_num_threads, torch.get_num_threads())
    undo.callback(torch.set_rng_state, torch.get_rng_state())
    if torch.cuda.is_initialized():
        undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
    undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
    undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
    undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
