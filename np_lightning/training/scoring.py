"""Scoring a model on a DataModule's held-out tasks."""

import copy
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer

from np_lightning.data import TaskDataModule
from np_lightning.data.base import VAL
from np_lightning.metrics import OWN_SCORES, TaskScores
from np_lightning.models import NeuralProcess
from np_lightning.prediction.arrays import DEFAULT_WEIGHTS, shared_model
from np_lightning.records.identity import identify
from np_lightning.records.record import describe_model, write_record
from np_lightning.records.task_scores import KeepTaskScores, write_task_scores
from np_lightning.storage.checkpoint_format import spec_of
from np_lightning.storage.files import is_stream
from np_lightning.training.board import preview_of

BASELINE_NAMES = {"exact_gp": "exact GP", "exact_gp_joint": "exact GP, joint"}
POOLED, DEFAULT = "pooled", "default"
#: What a table's model has to beat.
RIVALS = {POOLED: "pooled baseline", DEFAULT: "untrained default"}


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
    return baselines | {DEFAULT + suffix: found[name].item() for suffix, name in keys.items()}


def write_scored(path: Path, kind: str, record: dict[str, Any], trainer: Trainer) -> None:
    """The record, and beside a test's file each task's score."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    kept = next((each.splits for each in callbacks if isinstance(each, KeepTaskScores)), None)
    if kept and not is_stream(path):
        record = record | {"task_scores": write_task_scores(path, kept)}
    write_record(path, kind, record, trainer.strategy.root_device, trainer.world_size)


def is_shortened(run: dict[str, Any]) -> bool:
    return bool(run.get("full_steps")) and run["steps"] < run["full_steps"]


def summary(record: dict[str, Any]) -> str:
    """A record's scores as a few lines of text."""
    run, joint = record["run"], record["model"]["joint"]
    title = f"{record['model']['label']} on {record['source']['name']}"
    title += f" after {run['steps']:,} steps" if run else ""
    notes = [f"shortened run: the full recipe has {run['full_steps']:,} steps"] if is_shortened(run) else []
    notes += [f"best weights, of step {run['best_step']:,}"] if "best_step" in run else []
    notes += ["shortened test"] if record["shortened_test"] else []
    lines = [
        title + (f" ({'; '.join(notes)})" if notes else ""),
        f"{'Joint log' if joint else 'Log'}-likelihood per target:",
    ]
    for split, scores in record["scores"].items():
        baselines = scores["baselines"]
        comparable = {
            name: value
            for name, value in baselines.items()
            if name.endswith("_joint") == joint and not name.startswith(tuple(RIVALS))
        }
        beside = "".join(f"   {BASELINE_NAMES.get(name, name)} {value:6.3f}" for name, value in comparable.items())
        size = f"{int(scores['tasks']):,} tasks"
        if POOLED in baselines and (curves := record["source"]["tasks"][split]) < scores["tasks"]:
            size = f"{curves:,} curve{'s' * (curves > 1)}, in {int(scores['tasks']):,} splits into context and targets"
        lines.append(f"  {split:<9}{scores['log_likelihood']:7.3f}{beside}   ({size})")
        lines[-1] += "".join(f"   {name} {value:.4g}" for name, value in scores.items() if name not in OWN_SCORES)
        if POOLED in baselines:
            lines[-1] += f"\n{'':20}log-likelihood        RMSE   in 90% interval"
            lines.append(_table_line("this model", scores["log_likelihood"], scores["rmse"], scores["coverage_90"]))
            for key in filter(baselines.__contains__, RIVALS):
                lines.append(_table_line(RIVALS[key], *(baselines[key + end] for end in ("", "_rmse", "_coverage_90"))))
    lines += [f"Left out: {count:,} {what}" for what, count in record["source"].get("left_out", {}).items() if count]
    return "\n".join(lines)


def verdict(record: dict[str, Any]) -> str:
    """For a table's model that a rival has beaten, and otherwise empty."""
    lines = []
    for scores in record["scores"].values():
        for key in filter(scores["baselines"].__contains__, RIVALS):
            wins = {"log-likelihood": scores["baselines"][key] > scores["log_likelihood"]}
            wins["RMSE"] = scores["baselines"][f"{key}_rmse"] < scores["rmse"]
            if won := [name for name, is_won in wins.items() if is_won]:
                advice = " Use `np-lightning predict` without --model." * (key == DEFAULT and len(won) > 1)
                lines.append(f"Verdict: the {RIVALS[key]} did better than this model, on {' and '.join(won)}.{advice}")
    return "\n".join(lines)


def _table_line(name: str, log_likelihood: float, rmse: float, coverage: float) -> str:
    return f"  {name:<18}{log_likelihood:14.3f}{rmse:12.4g}{coverage:18.1%}"
