"""A rough guess at a job's time, from one timed training step on this machine."""

import time

import torch

from np_lightning.batch import Batch
from np_lightning.data import TaskDataModule
from np_lightning.data.base import EVAL_BATCH_SIZE
from np_lightning.data.gp_prior import KERNELS
from np_lightning.errors import UsageError
from np_lightning.evaluation.bandit import DELTAS
from np_lightning.evaluation.bayesopt import GRID
from np_lightning.models import NeuralProcess
from np_lightning.suites.job import Job
from np_lightning.suites.worker import MEASUREMENTS, options_of

TIMED_POINTS = {"cpu": 1200, "cuda": 60_000}  # larger batches are extrapolated
FORWARD_SHARE = 0.25  # of a training step
SECONDS_TO_START, SECONDS_TO_MEASURE = 3, 20
TYPICAL_TEST_BATCHES, TYPICAL_VALIDATION_BATCHES = 3000, 100
POINTS_A_DIAGNOSED_BATCH = 35_000


def seconds_per_point(model: NeuralProcess, data: TaskDataModule, device: str) -> float:
    """Of training, on a batch of the task's mean size."""
    points = _mean_points(data)
    num_tasks = max(1, min(data.batch_size, TIMED_POINTS[device] // points))
    x, y = (torch.rand(num_tasks, points, size, device=device) for size in (data.dim_x, data.dim_y))
    model.to(device)
    started = time.perf_counter()
    model.loss(Batch.split(x, y, 2 * points // 3)).backward()
    if device == "cuda":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - started
    model.cpu().zero_grad()
    return seconds / (num_tasks * points)


def job_seconds(job: Job, model: NeuralProcess, data: TaskDataModule, per_point: float) -> float:
    sizes = options_of(job) if job.kind in MEASUREMENTS else {}
    forward = FORWARD_SHARE * per_point * getattr(model, "num_samples", 1) / getattr(model, "train_samples", 1)
    if job.kind == "scaling":
        return SECONDS_TO_MEASURE * max(sizes["context_sizes"] or [8192]) / 8192 + 1
    if job.kind == "bandit":
        return forward * len(sizes["deltas"] or DELTAS) * sizes["runs"] * sizes["steps"] ** 2 / 2 + SECONDS_TO_START
    if job.kind == "diagnose":
        return forward * sizes["batches"] * POINTS_A_DIAGNOSED_BATCH + SECONDS_TO_START
    if job.kind == "bo":
        # Large queries have none of a small training batch's overheads.
        return forward / 3 * len(KERNELS) * sizes["functions"] * sizes["steps"] * len(GRID) + SECONDS_TO_START
    try:
        steps = int(job.settings.get("trainer", {}).get("max_steps") or job.settings.get("full_steps") or 0)
        test_batches = len(data.test_splits) * min(
            TYPICAL_TEST_BATCHES, int(job.settings.get("eval_batches") or steps // 10)
        )
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{job.name}: trainer.max_steps, full_steps and eval_batches must be whole numbers."
        ) from error
    test_batches = TYPICAL_VALIDATION_BATCHES if job.point else test_batches
    per_task = steps * data.batch_size * per_point + test_batches * EVAL_BATCH_SIZE * forward
    return per_task * _mean_points(data) + SECONDS_TO_START


def in_words(seconds: float) -> str:
    for unit, length in {"days": 86_400, "hours": 3600, "minutes": 60}.items():
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def _mean_points(data: TaskDataModule) -> int:
    if "max_points" in data.hparams:
        return 3 * data.hparams["max_points"] // 4
    return data.hparams.get("num_context", 50) + data.hparams.get("num_targets", 50)
