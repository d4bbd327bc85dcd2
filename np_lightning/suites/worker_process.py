"""The start of a local worker's process. It is imported before torch, so that it can prepare for it."""

import multiprocessing
import os
import signal
import threading
import time
from importlib import import_module

from np_lightning.runtime.loading import loading_libraries

ORPHAN_GRACE_SECONDS = 20


def prepare_process(gpu: str | None) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # while idle; a job listens for it
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with loading_libraries():
        import_module("np_lightning.suites.worker")


def _end_with_parent() -> None:
    """A worker that outlived a killed suite would keep its run folder locked."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os.kill(os.getpid(), signal.SIGTERM)  # on which a training run saves
    time.sleep(ORPHAN_GRACE_SECONDS)
    os._exit(1)
