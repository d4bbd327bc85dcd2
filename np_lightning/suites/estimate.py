"""A rough guess at a suite's time, from one timed training step and one prediction of each model on this machine."""

import heapq
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from np_lightning.batch import Batch
from np_lightning.data import TaskDataModule
from np_lightning.data.base import EVAL_BATCH_SIZE
from np_lightning.errors import UsageError
from np_lightning.evaluation.bandit import DELTAS
from np_lightning.evaluation.bayesopt import GRID
from np_lightning.evaluation.function_search import FAR_CANDIDATES, FUNCTIONS, NEAR_CANDIDATES, NEAR_STDS
from np_lightning.models import NeuralProcess
from np_lightning.optim.recipe import Recipe
from np_lightning.priors.gp import KERNELS
from np_lightning.settings.schema import flatten
from np_lightning.suites.job import Job
from np_lightning.suites.worker import MEASUREMENTS, options_of
from np_lightning.training.fit import MIN_TEST_BATCHES, STEPS_PER_TEST_BATCH

TIMED_POINTS = {"cpu": 1200, "cuda": 60_000}  # larger batches are extrapolated
TYPICAL_TEST_BATCHES, TYPICAL_VALIDATION_BATCHES = 3000, 100
POINTS_A_DIAGNOSED_BATCH = 35_000
#: What a point of a search's large query costs, beside one of a small batch with its overheads.
QUERY_SHARE = 0.4
#: In seconds, as they are typical of one core: what is not timed.
SUITE_START_AND_REPORT, JOB_START, AROUND_A_BATCH, SCALING = 30, 3, 0.004, 20
#: For one step of one search.
FITTED_GP_1D, FITTED_GP, KERNEL_NP = 0.001, 0.03, 0.008


class Pace(NamedTuple):
    """Seconds, for a model on a task."""

    gradient: float  # of a training batch
    update: dict[str, float]  # of the weights, by optimiser
    point: float  # of a test batch


def timed_pace(model: NeuralProcess, data: TaskDataModule, optimizers: set[str], device: str) -> Pace:
    """On batches of the task's mean size. A first call is slower than the rest, so none is timed."""
    num_context, num_targets = _mean_sizes(data)
    train_targets = data.hparams.get("train_targets") or num_targets
    num_tasks = max(1, min(data.batch_size, TIMED_POINTS[device] // (num_context + train_targets)))

    def batch(tasks: int, context: int, targets: int) -> Batch:
        x, y = (torch.rand(tasks, context + targets, size, device=device) for size in (data.dim_x, data.dim_y))
        return Batch.split(x, y, context)

    def seconds(work: Callable[[], Any]) -> float:
        started = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started

    model.to(device).train()
    seconds(lambda: model.loss(batch(1, 3, 3)).backward())
    gradient = seconds(lambda: model.loss(batch(num_tasks, num_context, train_targets)).backward())
    test_tasks = max(1, min(EVAL_BATCH_SIZE, num_tasks) * getattr(model, "train_samples", 1) // _samples(model))
    with torch.no_grad():
        model.eval()
        test = seconds(lambda: model(batch(test_tasks, num_context, num_targets)))
    update = {}
    for name in optimizers:
        optimizer, _ = Recipe("muon" if name == "muon" else "adam").build(model, total_steps=1)
        seconds(optimizer.step)
        update[name] = seconds(optimizer.step)
    model.cpu().zero_grad()
    return Pace(gradient * data.batch_size / num_tasks, update, test / (test_tasks * (num_context + num_targets)))


def optimizer_of(job: Job) -> str:
    return str((job.settings.get("recipe") or {}).get("optimizer", "adam"))


def steps_of(job: Job) -> int:
    return _count(job, "trainer.max_steps") or _count(job, "full_steps")


def _count(job: Job, key: str) -> int:
    """0 where it is not set."""
    try:
        return int(flatten(job.settings).get(key) or 0)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{job.name}: settings such as {key} must be whole numbers.") from error


def job_seconds(job: Job, model: NeuralProcess, data: TaskDataModule, pace: Pace) -> float:
    """Without ``reference_seconds``."""
    if job.kind not in MEASUREMENTS:
        return JOB_START + _training_seconds(job, data, pace)
    sizes = options_of(job)
    if job.kind == "scaling":
        return SCALING * max(sizes["context_sizes"] or [8192]) / 8192 + 1
    point = pace.point
    if sizes.get("samples") and hasattr(model, "num_samples"):
        point *= sizes["samples"] / _samples(model)
    if job.kind == "diagnose":
        return JOB_START + point * sizes["batches"] * POINTS_A_DIAGNOSED_BATCH
    history = sizes["steps"] / 2
    if job.kind == "bandit":
        return JOB_START + point * history * len(sizes["deltas"] or DELTAS) * sizes["runs"] * sizes["steps"]
    if job.searches_test_functions:
        candidates = FAR_CANDIDATES + NEAR_CANDIDATES * len(NEAR_STDS)
        return JOB_START + _search_steps(sizes) * point * (history + QUERY_SHARE * candidates)
    rules = 2 if sizes["repeats"] is None else 1
    step = rules * point * (history + QUERY_SHARE * len(GRID)) + (FITTED_GP_1D if sizes["fitted_gp"] else 0)
    return JOB_START + step * len(sizes["kernels"] or KERNELS) * sizes["functions"] * sizes["steps"]


def reference_seconds(job: Job) -> float:
    """Of the reference methods on the test functions, which only a task's first search runs."""
    sizes = options_of(job)
    step = (FITTED_GP if sizes["fitted_gp"] else 0) + (KERNEL_NP if sizes["kernel_np"] else 0)
    return step * _search_steps(sizes)


def suite_seconds(jobs: dict[Job, float], workers: int) -> float:
    """Each job goes to the first idle worker, after the one that it needs. Timings run alone."""
    idle_from, alone = [0.0] * workers, 0.0
    ends: dict[Job | None, float] = {}
    for job, seconds in jobs.items():
        if job.kind == "scaling":
            alone += seconds
        else:
            # Its worker takes other jobs while this one waits, so the wait delays this one alone.
            start = heapq.heapreplace(idle_from, idle_from[0] + seconds)
            ends[job] = max(start, ends.get(job.needs, 0)) + seconds
    return SUITE_START_AND_REPORT + max(ends.values(), default=0) + alone


def in_words(seconds: float) -> str:
    for unit, length in {"days": 86_400, "hours": 3600, "minutes": 60}.items():
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def _training_seconds(job: Job, data: TaskDataModule, pace: Pace) -> float:
    steps = steps_of(job)
    limit = _count(job, "eval_batches") or max(MIN_TEST_BATCHES, steps // STEPS_PER_TEST_BATCH)
    validations = math.ceil(steps / max(1, _count(job, "trainer.val_check_interval") or steps))
    batches = validations * min(limit, data.hparams.get("val_batches") or TYPICAL_VALIDATION_BATCHES)
    if job.kind == "test":
        batches += len(data.test_splits) * min(limit, data.hparams.get("test_batches") or TYPICAL_TEST_BATCHES)
    step = pace.gradient + pace.update[optimizer_of(job)] + AROUND_A_BATCH
    return steps * step + batches * (EVAL_BATCH_SIZE * sum(_mean_sizes(data)) * pace.point + AROUND_A_BATCH)


def _search_steps(sizes: dict[str, Any]) -> int:
    return len(FUNCTIONS.get(sizes["dim"], ())) * sizes["runs"] * sizes["steps"]


def _samples(model: NeuralProcess) -> int:
    return getattr(model, "num_samples", 1)


def _mean_sizes(data: TaskDataModule) -> tuple[int, int]:
    """Of a context and of its targets."""
    if "max_points" in data.hparams:
        return data.hparams["max_points"] // 2, data.hparams["max_points"] // 4
    return data.hparams.get("num_context", 50), data.hparams.get("num_targets", 50)
