"""Running jobs side by side: in long-lived local processes, or on a cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch

from np_lightning.errors import UsageError
from np_lightning.settings.imports import IMPORTED
from np_lightning.suites.job import Job
from np_lightning.suites.worker import execute
from np_lightning.suites.worker_process import prepare_process

#: Runs a job, and returns None or the reason that it failed.
Execute = Callable[[Job], str | None]


class LocalWorker:
    """One process, which imports Lightning once. It has a pool to itself, because a crash breaks a whole pool."""

    def __init__(self, execute: Execute, gpu: str | None) -> None:
        self.execute, self.gpu = execute, gpu
        self.pool = self._new_pool()

    def start(self, job: Job) -> Future:
        try:
            return self.pool.submit(self.execute, job)
        except BrokenProcessPool:
            self.pool = self._new_pool()
            return self.start(job)

    def close(self) -> None:
        self.pool.shutdown()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare_process, (self.gpu,))


class ClusterWorker:
    """Keeps one job at a time in the queue, through submitit."""

    def __init__(self, execute: Execute, cluster: str, logs: Path, parameters: dict[str, Any]) -> None:
        try:
            import submitit
        except ModuleNotFoundError as error:
            raise UsageError("--cluster needs submitit. Install the extra: pip install '.[slurm]'.") from error
        try:
            self.executor = submitit.AutoExecutor(logs, cluster=cluster, slurm_max_num_timeout=1000)
            self.executor.update_parameters(**{"timeout_min": 24 * 60, **parameters})
        except (NameError, RuntimeError, ValueError) as error:
            raise UsageError(f"submitit refused the cluster's settings: {str(error).splitlines()[0]}") from error
        self.execute = _Requeued(execute)

    def start(self, job: Job) -> Future:
        from submitit.helpers import clean_env

        future: Future = Future()
        # Inside a job, its variables would pass to the new one. Elsewhere they are the user's, such as SBATCH_ACCOUNT.
        with clean_env() if "SLURM_JOB_ID" in os.environ else nullcontext():
            submitted = self.executor.submit(self.execute, job)

        def watch() -> None:
            try:
                future.set_result(submitted.result())
            except Exception as error:  # whatever the cluster reports is the job's reason
                future.set_exception(error)

        threading.Thread(target=watch, daemon=True).start()
        return future

    def close(self) -> None:
        """Jobs that are in the queue stay there."""


Worker = LocalWorker | ClusterWorker


class _Requeued:
    """submitit queues a job again after a time limit or pre-emption if it has ``checkpoint``."""

    def __init__(self, execute: Execute) -> None:
        self.execute = execute

    def __call__(self, job: Job) -> str | None:
        return self.execute(job)

    def checkpoint(self, job: Job) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job)


def make_workers(count: int, cluster: str | None, parameters: dict[str, Any], logs: Path) -> list[Worker]:
    """Local ones take the GPUs in turn."""
    run_job = partial(execute, imports=list(IMPORTED), threads=None if cluster == "slurm" else 1)
    if cluster:
        return [ClusterWorker(run_job, cluster, logs, parameters) for _ in range(count)]
    gpus = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    return [LocalWorker(run_job, visible[index % gpus] if gpus else None) for index in range(count)]


def run_jobs(jobs: list[Job], workers: list[Worker]) -> Iterator[tuple[Job, str | None]]:
    """Yield each job as it ends, with the reason if it failed. Timings run first, with nothing beside them."""
    waiting = sorted(jobs, key=lambda job: job.kind != "scaling")
    idle = list(workers)
    running: dict[Future, tuple[Job, Worker]] = {}
    failed: set[Job] = set()
    while waiting or running:
        for job in list(waiting):
            unfinished = {*waiting, *(other for other, _ in running.values())}
            if job.needs in failed:
                waiting.remove(job)
                yield job, "Its training failed."
            elif not idle or any(other.kind == "scaling" for other, _ in running.values()):
                break
            elif job.needs not in unfinished:
                waiting.remove(job)
                worker = idle.pop()
                running[worker.start(job)] = job, worker
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            job, worker = running.pop(future)
            idle.append(worker)
            if isinstance(error := future.exception(), KeyboardInterrupt):
                raise error
            reason = f"Its process ended: {str(error).strip().splitlines()[0]}" if error else future.result()
            if reason:
                failed.add(job)
            yield job, reason
