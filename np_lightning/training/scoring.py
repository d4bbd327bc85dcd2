"""Scoring a model on a DataModule's held-out tasks."""

import copy
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer

from np_lightning.data import TaskDataModule
from np_lightning.data.base import VAL
from np_lightning.metrics import TaskScores
from np_lightning.models import NeuralProcess
from np_lightning.prediction.weights import DEFAULT_WEIGHTS, shared_model
from np_lightning.records.identity import identify
from np_lightning.records.record import describe_model, write_record
from np_lightning.records.task_scores import KeepTaskScores, write_task_scores
from np_lightning.storage.checkpoint_format import spec_of
from np_lightning.storage.files import is_stream
from np_lightning.training.board import preview_of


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
    record = {
        "run": run or {},
        "model": describe_model(model),
        "source": data.source(),
        "precision": trainer.precision,
        "shortened_test": any(count < data.num_batches(split) for split, count in batches.items()),
        "scores": {
            split: {**model.scores[split], "batches": count, "baselines": _baselines(data, split, count)}
            for split, count in batches.items()
        },
        "test_seconds": time.monotonic() - started,
        "preview": preview_of(model, data),
    }
    return record | {"identity": identify(record, spec_of(data), training, data.digest(batches))}


@torch.no_grad()
def _baselines(data: TaskDataModule, split: str, num_batches: int) -> dict[str, float]:
    """The data's own and, on a user's table, those of the weights that ``predict`` uses with no training."""
    baselines = data.baselines(split, num_batches)
    if not data.units or not (default := copy.copy(shared_model(DEFAULT_WEIGHTS))).takes_inputs(data.dim_x):
        return baselines
    default.dim_y, scores = data.dim_y, TaskScores()  # it predicts outputs apart, and so any number of them
    for index in range(num_batches):
        batch = data.batch(split, index)
        scores.update(default(batch), batch, data.units)
    found = scores.compute()
    keys = {"": "log_likelihood", "_rmse": "rmse", "_coverage_90": "coverage_90"}
    return baselines | {f"default{suffix}": found[name].item() for suffix, name in keys.items()}


def write_scored(path: Path, kind: str, record: dict[str, Any], trainer: Trainer) -> None:
    """The record, and beside a test's file each task's score."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    kept = next((each.splits for each in callbacks if isinstance(each, KeepTaskScores)), None)
    if kept and not is_stream(path):
        record = record | {"task_scores": write_task_scores(path, kept)}
    write_record(path, kind, record, trainer.strategy.root_device, trainer.world_size)
