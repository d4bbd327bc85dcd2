"""A rough guess at a suite's time, from one timed training step and one prediction of each model on this machine."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from np_lightning.batch import Batch
from np_lightning.data import TaskDataModule
from np_lightning.data.base import EVAL_BATCH_SIZE
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.optim.recipe import Recipe
from np_lightning.settings.schema import flatten
from np_lightning.suites.job import Job
from np_lightning.suites.worker import MEASUREMENTS, options_of
from np_lightning.training.fit import MIN_SHORT_TEST, STEPS_PER_TEST_BATCH

TIMED_POINTS = {"cpu": 1200, "cuda": 60_000}  # larger batches are extrapolated
#: In seconds, as they are typical of one core: what is not timed.
AROUND_A_SUITE, AROUND_A_JOB, AROUND_A_BATCH, A_TIMING = 30, 3, 0.004, 20
#: The points of a test that cost as much as a diagnosed batch, and as the candidates of one step of a search.
A_DIAGNOSED_BATCH, A_GRID, A_CUBE = 35_000, 400, 180


class Pace(NamedTuple):
    """Seconds, for a model on a task."""

    step: float  # of training
    point: float  # of a test batch


def timed_pace(model: NeuralProcess, data: TaskDataModule, optimizer: str, device: str) -> Pace:
    """On batches of the task's mean size."""
    context, targets = _mean_sizes(data)
    train_targets = data.hparams.get("train_targets") or targets
    tasks = max(1, min(data.batch_size, TIMED_POINTS[device] // (context + train_targets)))

    def batch(size: int) -> Batch:
        x, y = (torch.rand(tasks, context + size, dim, device=device) for dim in (data.dim_x, data.dim_y))
        return Batch.split(x, y, context)

    def seconds(work: Callable[[], Any]) -> float:
        for _ in range(2):  # a first call is slower than the rest
            started = time.perf_counter()
            work()
            if device == "cuda":
                torch.cuda.synchronize()
        return time.perf_counter() - started

    model.to(device).train()
    gradient = seconds(lambda: model.loss(batch(train_targets)).backward()) * data.batch_size / tasks
    built, _ = Recipe("muon" if optimizer == "muon" else "adam").build(model, total_steps=1)
    update = seconds(built.step)
    with torch.no_grad():
        test = seconds(lambda: model.eval()(batch(targets)))
    model.cpu().zero_grad()
    return Pace(gradient + update + AROUND_A_BATCH, test / (tasks * (context + targets)))


def optimizer_of(job: Job) -> str:
    return str(flatten(job.settings).get("recipe.optimizer", "adam"))


def steps_of(job: Job) -> int:
    return _count(job, "trainer.max_steps") or _count(job, "full_steps")


def job_seconds(job: Job, data: TaskDataModule, pace: Pace) -> float:
    if job.kind not in MEASUREMENTS:
        steps = steps_of(job)
        limit = _count(job, "eval_batches") or max(MIN_SHORT_TEST, steps // STEPS_PER_TEST_BATCH)
        validations = math.ceil(steps / max(1, _count(job, "trainer.val_check_interval") or steps))
        batches = validations * min(limit, data.hparams.get("val_batches") or 100)
        batches += (job.kind == "test") * len(data.test_splits) * min(limit, data.hparams.get("test_batches") or 3000)
        return steps * pace.step + batches * (EVAL_BATCH_SIZE * sum(_mean_sizes(data)) * pace.point + AROUND_A_BATCH)
    sizes = options_of(job)
    if job.kind == "scaling":
        return A_TIMING * max(sizes["context_sizes"] or [8192]) / 8192
    if job.kind == "diagnose":
        return pace.point * sizes["batches"] * A_DIAGNOSED_BATCH
    if job.kind == "bandit":  # of five wheels
        rollouts, query = sizes["runs"] * len(sizes["deltas"] or range(5)), 0
    elif job.searches_test_functions:  # four of them
        rollouts, query = sizes["runs"] * 4, A_CUBE
    else:  # of three kernels, with and without repeats
        rollouts, query = (
            sizes["functions"] * len(sizes["kernels"] or range(3)) * (1 + (sizes["repeats"] is None)),
            A_GRID,
        )
    return pace.point * rollouts * sizes["steps"] * (sizes["steps"] / 2 + query)


def suite_seconds(jobs: dict[Job, float], workers: int) -> float:
    """Timings run alone. The workers share the rest, which takes at least a training and its longest measurement."""
    own = {job: seconds + AROUND_A_JOB for job, seconds in jobs.items()}
    shared: dict[Any, float] = {job: seconds for job, seconds in own.items() if job.kind != "scaling"}
    longest = max((seconds + shared.get(job.needs, 0) for job, seconds in shared.items()), default=0)
    return AROUND_A_SUITE + sum(own.values()) - sum(shared.values()) + max(sum(shared.values()) / workers, longest)


def in_words(seconds: float) -> str:
    for unit, length in {"days": 86_400, "hours": 3600, "minutes": 60}.items():
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def _count(job: Job, key: str) -> int:
    """0 where it is not set."""
    try:
        return int(flatten(job.settings).get(key) or 0)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{job.name}: settings such as {key} must be whole numbers.") from error


def _mean_sizes(data: TaskDataModule) -> tuple[int, int]:
    """Of a context and of its targets."""
    if "max_points" in data.hparams:
        return data.hparams["max_points"] // 2, data.hparams["max_points"] // 4
    return data.hparams.get("num_context", 50), data.hparams.get("num_targets", 50)
