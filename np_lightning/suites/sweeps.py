"""A suite entry's ``sweep``: a grid of runs that are only validated, and the pick among them."""

import json
import math
import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import torch

from np_lightning.data.base import VAL, digest_of
from np_lightning.errors import UsageError
from np_lightning.records.record import read_record, write_record
from np_lightning.settings import config_files
from np_lightning.settings.defaults import classes_in
from np_lightning.storage.files import write_bytes
from np_lightning.storage.run_folder import RunFolder
from np_lightning.suites.job import Job

MAX_COMBINATIONS = 1000
EVERY_BATCH = 10**9  # or runs of different lengths would be validated on different tasks
NOT_SWEPT = ("model", "data", "model.class_path", "data.class_path", "seed", "seed_everything", "eval_batches", "test")


def grid_of(fit: Job, sweeps: list[Any], seed: int) -> tuple[Job, ...]:
    """``sweeps`` are the task's and the model's. Every combination of their values is a run."""
    axes: dict[str, list] = {}
    for sweep in sweeps:
        if not (isinstance(sweep, dict) and all(isinstance(values, list) and values for values in sweep.values())):
            raise UsageError(f"{fit.entry} on {fit.task}: a sweep must look like {{recipe.lr: [3e-4, 1e-3]}}.")
        axes |= {str(key): values for key, values in sweep.items()}
    _check(axes, fit)
    if not axes:
        return ()
    own = {"seed_everything": seed, "test": False, "eval_batches": fit.settings.get("eval_batches") or EVERY_BATCH}
    jobs = []
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        folder = fit.folder.parent / "sweep" / _slug(point)
        jobs.append(replace(_at(fit, point | own), kind="validate", seed=seed, folder=folder, point=point))
    return tuple(dict.fromkeys(jobs))


def pick(grid: tuple[Job, ...]) -> Job | None:
    """The run that validated best, of those that have finished."""
    scores = {job: score for job in grid if (score := _score(job)) is not None}
    return max(scores, key=scores.__getitem__, default=None)


def with_pick(job: Job) -> Job:
    best = pick(job.grid)
    return _at(job, best.point) if best else job


def write_sweep(job: Job, label: str) -> None:
    """The record behind the grid's table."""
    best = pick(job.grid)
    content = {"name": job.settings["name"], "label": label, "task": job.task, "seed": job.grid[0].seed}
    content |= {"points": [{"settings": each.point, "score": _score(each)} for each in job.grid]}
    content |= {"picked": job.grid.index(best) if best else None}
    write_record(job.grid[0].folder.parent / "sweep.json", "sweep", content, torch.device("cpu"))


def start_from_pick(job: Job) -> None:
    """The seed that the grid trained takes the pick's last checkpoint, and so is only tested."""
    if not job.grid:
        return
    if (best := pick(job.grid)) is None:
        raise UsageError("Every setting of its sweep failed.")
    if len({json.dumps(read_record(each.record)["identity"]["task"]) for each in job.grid if each.record.exists()}) > 1:
        raise UsageError("Its sweep changes the validation tasks, so the scores cannot be compared.")
    source = RunFolder(best.folder)
    if (job.kind, job.seed) == ("test", best.seed) and not RunFolder(job.folder).checkpoint.exists():
        for file in filter(Path.exists, (source.config, *source.path.glob("events.out.*"), source.checkpoint)):
            write_bytes(job.folder / file.name, file.read_bytes())


def _at(job: Job, point: dict[str, Any]) -> Job:
    return replace(job, settings=config_files.merge(job.settings, config_files.normalised(point)))


def _score(job: Job) -> float | None:
    score = read_record(job.record)["scores"][VAL]["log_likelihood"] if job.record.exists() else math.nan
    return score if math.isfinite(score) else None


def _slug(point: dict[str, Any]) -> str:
    text = ",".join(f"{key}={value}" for key, value in point.items())
    plain = re.fullmatch(r"[a-z0-9_.,=+-]{1,100}", text)
    return text if plain else f"{re.sub(r'[^A-Za-z0-9_.,=-]+', '_', text)[:60]}-{digest_of([text.encode()])}"


def _check(axes: dict[str, list], fit: Job) -> None:
    if math.prod(map(len, axes.values())) > MAX_COMBINATIONS:
        raise UsageError(f"{fit.entry} on {fit.task}: a sweep may have at most {MAX_COMBINATIONS:,} points.")
    for key, values in axes.items():
        data: Any = classes_in(fit.settings).get("data")
        arguments = config_files.normalised({key: values[0]}).get("data", {}).get("init_args", {})
        if key in NOT_SWEPT or (data and data.shaping_tests(arguments)):
            raise UsageError(
                f"{fit.entry} on {fit.task}: '{key}' cannot be swept, since it changes the model, the seed or the task "
                "itself. Give each of its values an entry."
            )
