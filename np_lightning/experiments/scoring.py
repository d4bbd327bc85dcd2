"""Scoring a model on a DataModule's held-out tasks."""

import time
from typing import Any

from lightning.pytorch import Trainer

from np_lightning.data import TaskDataModule
from np_lightning.data.base import VAL
from np_lightning.experiments.records import describe_model
from np_lightning.models import NeuralProcess
from np_lightning.training.board import preview_of

BASELINE_NAMES = {"exact_gp": "exact GP", "exact_gp_joint": "exact GP, joint"}
POOLED = "pooled"


def score(
    trainer: Trainer, model: NeuralProcess, data: TaskDataModule, validate: bool = False
) -> dict[str, Any] | None:
    """The part of a result record that an evaluation yields. Only rank 0 returns it."""
    started = time.monotonic()
    (trainer.validate if validate else trainer.test)(model, datamodule=data, verbose=False)
    if not trainer.is_global_zero:
        return None
    rounds = trainer.num_val_batches if validate else trainer.num_test_batches
    batches = {
        split: min(data.num_eval_batches(split), int(count) * trainer.world_size)
        for split, count in zip([VAL] if validate else data.test_splits, rounds, strict=True)
    }
    return {
        "model": describe_model(model),
        "source": data.source(),
        "precision": trainer.precision,
        "shortened_test": any(count < data.num_batches(split) for split, count in batches.items()),
        "scores": {
            split: {**model.scores[split], "batches": count, "baselines": data.baselines(split, count)}
            for split, count in batches.items()
        },
        "test_seconds": time.monotonic() - started,
        "preview": preview_of(model, data),
    }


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
            if name.endswith("_joint") == joint and not name.startswith(POOLED)
        }
        beside = "".join(f"   {BASELINE_NAMES.get(name, name)} {value:6.3f}" for name, value in comparable.items())
        lines.append(f"  {split:<9}{scores['log_likelihood']:7.3f}{beside}   ({int(scores['tasks']):,} tasks)")
        if POOLED in baselines:
            lines[-1] += f"\n{'':17}log-likelihood        RMSE   in 90% interval"
            lines.append(_table_line("this model", scores["log_likelihood"], scores["rmse"], scores["coverage_90"]))
            lines.append(
                _table_line("pooled baseline", *(baselines[POOLED + key] for key in ("", "_rmse", "_coverage_90")))
            )
    lines += [f"Left out: {count:,} {what}" for what, count in record["source"].get("left_out", {}).items() if count]
    return "\n".join(lines)


def _table_line(name: str, log_likelihood: float, rmse: float, coverage: float) -> str:
    return f"  {name:<15}{log_likelihood:14.3f}{rmse:12.4g}{coverage:18.1%}"
