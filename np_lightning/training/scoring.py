"""Scoring a model on a DataModule's held-out tasks."""

import copy
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch.distributions import Distribution

from np_lightning.batch import Batch
from np_lightning.data import TableDataModule, TaskDataModule
from np_lightning.data.base import VAL
from np_lightning.distributions.supports import is_real_line
from np_lightning.metrics import TaskScores
from np_lightning.models import NeuralProcess
from np_lightning.models.weights import DEFAULT_WEIGHTS, shared_model
from np_lightning.records.comparison import half_width
from np_lightning.records.identity import identify
from np_lightning.records.record import describe_model, write_record
from np_lightning.records.task_scores import KeepTaskScores, SplitScores, write_task_scores
from np_lightning.storage.checkpoint_format import spec_of
from np_lightning.storage.files import is_stream
from np_lightning.training.board import preview_of
from np_lightning.training.context_check import check_context


def score(
    trainer: Trainer,
    model: NeuralProcess,
    data: TaskDataModule,
    validate: bool = False,
    run: dict[str, Any] | None = None,
    training: dict[str, Any] | None = None,
) -> dict[str, Any] | None:
    """A result record's content, given the facts and settings of the run that trained. Only rank 0 returns it."""
    started = time.monotonic()
    (trainer.validate if validate else trainer.test)(model, datamodule=data, verbose=False)
    if not trainer.is_global_zero:
        return None
    rounds = trainer.num_val_batches if validate else trainer.num_test_batches
    batches = {
        split: min(data.num_eval_batches(split), int(count) * trainer.world_size)
        for split, count in zip([VAL] if validate else data.test_splits, rounds, strict=True)
    }
    kept = _kept_scores(trainer)
    scores, intervals = {}, {}
    for split, count in batches.items():
        # A table's baselines are densities of standardised values, which do not compare with other likelihoods.
        has_baselines = not data.units or is_real_line(model.output_likelihood.support)
        baselines, rivals = _baselines(data, split, count) if has_baselines else ({}, {})
        scores[split] = {**model.scores[split], "batches": count, "baselines": baselines}
        if split in kept:
            intervals[split] = _intervals(kept[split], rivals, data.origin_name)
    record = {
        "run": run or {},
        "model": describe_model(model),
        "source": data.source(),
        "precision": trainer.precision,
        "shortened_test": any(count < data.num_batches(split) for split, count in batches.items()),
        "scores": scores,
        "is_density": all("gaussian_log_likelihood" in each for each in scores.values()),
        "intervals": intervals,
        "context_check": check_context(model, data, kept) if kept else {},
        "test_seconds": time.monotonic() - started,
        "preview": preview_of(model, data, tested=not validate),
    }
    return record | {"identity": identify(record, spec_of(data), training, data.digest(batches))}


def write_scored(path: Path, kind: str, record: dict[str, Any], trainer: Trainer) -> None:
    """The record, and beside a test's file each task's score."""
    if kind == "test" and (kept := _kept_scores(trainer)) and not is_stream(path):
        record = record | {"task_scores": write_task_scores(path, kept)}
    write_record(path, kind, record, trainer.strategy.root_device, trainer.world_size)


def _kept_scores(trainer: Any) -> dict[str, SplitScores]:
    return next((each.splits for each in trainer.callbacks if isinstance(each, KeepTaskScores)), {})


def _rivals(data: TaskDataModule) -> dict[str, Callable[[Batch], Distribution]]:
    """What a model of a user's table has to beat: the weights that ``predict`` has untrained."""
    rivals: dict[str, Callable[[Batch], Distribution]] = {}
    is_table = isinstance(data, TableDataModule)
    if is_table and (default := copy.copy(shared_model(DEFAULT_WEIGHTS))).takes_inputs(data.dim_x):
        default.dim_y = data.dim_y  # it predicts outputs apart, and so any number of them
        rivals["default"] = default
    return rivals


@torch.no_grad()
def _baselines(data: TaskDataModule, split: str, num_batches: int) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """The data's own with the rivals', and each rival's score on each task."""
    baselines, by_task = dict(data.baselines(split, num_batches)), {}
    for name, predict in _rivals(data).items():
        scores, latest = TaskScores(sync_on_compute=False), []  # the other ranks have left
        for index in range(num_batches):
            batch = data.batch(split, index)
            scores.update(predict(batch), batch, data.units)
            latest.append(scores.latest)
        found = scores.compute()
        baselines[name] = found["log_likelihood"].item()
        baselines |= {f"{name}_{key}": found[key].item() for key in ("rmse", "coverage_90")}
        by_task[name] = torch.cat(latest).numpy()
    return baselines, by_task


def _intervals(tasks: SplitScores, rivals: dict[str, np.ndarray], origin_name: str) -> dict[str, Any]:
    """What is independent, and the half-widths of the score and of its lead over each rival. None is unbounded."""
    means = {"log_likelihood": tasks.score} | {f"over_{name}": tasks.score - own for name, own in rivals.items()}
    widths = {name: half_width(tasks._replace(score=each.astype(float))) for name, each in means.items()}
    bounded = {name: width if math.isfinite(width) else None for name, width in widths.items()}
    return {"origins": len(np.unique(tasks.origin)), "origin_name": origin_name, **bounded}
