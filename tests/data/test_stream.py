import multiprocessing
import os
import signal

import pytest

from np_lightning.data.stream import batch_loader

pytestmark = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")


def parent_of_worker(index):
    return os.getppid()


def test_no_server_stands_between_a_run_and_its_workers_and_they_outlast_a_signal_as_they_start(monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none=False: "forkserver")  # Python 3.14's
    monkeypatch.setattr(
        "torch.utils.data._utils.signal_handling._set_worker_signal_handlers",  # a worker's first act
        lambda: os.kill(os.getpid(), signal.SIGUSR1),
    )
    assert list(batch_loader(parent_of_worker, [0, 1], 1, None)) == [os.getpid()] * 2
    assert signal.SIGUSR1 not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
