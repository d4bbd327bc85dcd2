"""Time and memory against the context's size."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from np_lightning.batch import Batch
from np_lightning.models import NeuralProcess
from np_lightning.runtime.seeding import seeded

MIN_TIMINGS, MIN_SECONDS = 3, 0.1
PHASES = ("train", "condition", "query", "uncached_query")


def measure(model: NeuralProcess, context_sizes: Sequence[int], num_targets: int) -> dict[str, Any]:
    """For one task. An uncached query conditions again, as the paper's TNP-D must."""
    results: dict[str, dict[str, Any]] = {phase: {"seconds": [], "megabytes": []} for phase in PHASES}
    for size in context_sizes:
        with seeded(0, "scaling", model.device):  # a grid's size depends on where the points fall
            x, y = (torch.rand(1, size + num_targets, dim, device=model.device) for dim in (model.dim_x, model.dim_y))
        for phase, job in _jobs(model, Batch.split(x, y, size)).items():
            model.train(phase == "train")
            with torch.set_grad_enabled(model.training):
                results[phase]["seconds"].append(_least_seconds(job, model.device))
                # After those runs, so that a workspace that cuBLAS allocates once is not counted.
                results[phase]["megabytes"].append(_peak_bytes(job, model.device) / 1e6)
    for result in results.values():
        result["exponent"] = growth_exponent(context_sizes, result["seconds"])
    return results


def growth_exponent(sizes: Sequence[int], costs: Sequence[float]) -> float:
    """The slope of log cost on log size over the three largest sizes, where fixed overheads matter least."""
    return float(np.polyfit(np.log(sizes[-3:]), np.log(costs[-3:]), 1)[0])


def _jobs(model: NeuralProcess, batch: Batch) -> dict[str, Callable[[], Any]]:
    condition = partial(model.condition, batch.xc, batch.yc)
    with torch.no_grad():
        predict = condition()

    def train() -> tuple[Tensor, ...]:
        return torch.autograd.grad(model.loss(batch), [weight for weight in model.parameters() if weight.requires_grad])

    jobs = train, condition, lambda: predict(batch.xt).mean, lambda: condition()(batch.xt).mean
    return dict(zip(PHASES, jobs, strict=True))


def _least_seconds(job: Callable[[], Any], device: torch.device) -> float:
    times: list[float] = []
    while len(times) < MIN_TIMINGS or sum(times) < MIN_SECONDS:
        started = time.perf_counter()
        job()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        times.append(time.perf_counter() - started)
    return min(times)


def _peak_bytes(job: Callable[[], Any], device: torch.device) -> int:
    """The most that the job's tensors hold at once, beyond the weights and the inputs."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        job()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or every start and stop is printed
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        job()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return int(np.cumsum([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]).max())
