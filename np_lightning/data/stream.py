"""A DataModule's batches as a DataLoader: their order, and the worker processes that make them."""

import itertools
import multiprocessing
import multiprocessing.util
import os
import signal
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from np_lightning.batch import Batch
from np_lightning.errors import STOP_SIGNALS

#: Under a Trainer that validates by the epoch, which is Lightning's default.
STEPS_PER_EPOCH = 1000


class TrainingIndices:
    """Each epoch goes on from the Trainer's step, so neither a new epoch nor a resumed run repeats a batch."""

    def __init__(self, trainer: Trainer | None) -> None:
        self.trainer = trainer
        self.length = _batches_per_epoch(trainer) if trainer else None

    def __iter__(self) -> Iterator[int]:
        # A generator, so that the step is read at the first batch, when a checkpoint has been restored.
        start = self.trainer.global_step * self.trainer.accumulate_grad_batches if self.trainer else 0
        yield from itertools.islice(itertools.count(start), self.length)

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("The stream of training batches is endless.")
        return self.length


def _batches_per_epoch(trainer: Trainer) -> int | None:
    if isinstance(trainer.limit_train_batches, int):
        return trainer.limit_train_batches
    if trainer.max_steps < 0 or trainer.check_val_every_n_epoch is None:
        return None
    if not isinstance(trainer.val_check_interval, float):  # it counts batches or time, and needs no epochs
        return None
    steps = min(trainer.max_steps, STEPS_PER_EPOCH) if trainer.max_epochs in (None, -1) else trainer.max_steps
    return steps * trainer.accumulate_grad_batches


def batch_loader(
    make: Callable[[int], Batch], indices: Any, num_workers: int, trainer: Trainer | None
) -> DataLoader[Batch | None]:
    """``make(index)`` for each of this rank's ``indices``. An index of None gives None."""
    return _Loader(
        _Batches(make),
        batch_size=None,
        sampler=_AlreadySharded(indices) if trainer and trainer.world_size > 1 else indices,
        collate_fn=_unchanged,
        num_workers=num_workers,
        multiprocessing_context=_start_method() if num_workers else None,
        persistent_workers=num_workers > 0,
        worker_init_fn=partial(_outlast_stop_signals, _leaving(os.getpid())) if num_workers else None,
        pin_memory=trainer is not None and trainer.strategy.root_device.type == "cuda",
    )


def _start_method() -> str:
    """Never a fork server, which Python 3.14 has by default: a signal to the job ends it, and its workers with it."""
    method = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    return "fork" if method == "forkserver" else method


class _Loader(DataLoader):
    def __iter__(self) -> Any:
        """Workers inherit the mask, so a signal waits until they have their handlers. Windows has no masks."""
        if not (self.num_workers and hasattr(signal, "pthread_sigmask")):
            return super().__iter__()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            return super().__iter__()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _Batches(Dataset):
    def __init__(self, make: Callable[[int], Batch]) -> None:
        self.make = make

    def __getitem__(self, index: int | None) -> Batch | None:
        return None if index is None else self.make(index)


class _AlreadySharded(DistributedSampler):
    """Lightning shards any sampler that is not of this class."""

    def __init__(self, indices: Any) -> None:
        self.indices = indices

    def __iter__(self) -> Iterator[Any]:
        return iter(self.indices)

    def __len__(self) -> int:
        return len(self.indices)


def _unchanged(batch: Any) -> Any:
    return batch


@cache
def _leaving(pid: int) -> Any:
    """A flag, shared with its workers, that a process sets as it exits. It then sends them SIGTERM, and waits."""
    flag = multiprocessing.RawValue("b")
    multiprocessing.util.Finalize(None, setattr, (flag, "value", 1), exitpriority=0)
    return flag


def _outlast_stop_signals(parent_is_leaving: Any, worker_id: int) -> None:
    """A scheduler signals every process of a job. The run needs its workers until it has saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0) if parent_is_leaving.value else None)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
