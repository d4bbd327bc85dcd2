"""What a job's folder says about it: finished, begun, failed, or made from other settings."""

import time
from contextlib import suppress
from pathlib import Path

import torch

from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.records.fingerprint import fingerprint, same_function
from np_lightning.records.record import describe_model, read_record, write_record
from np_lightning.storage.files import write_text
from np_lightning.storage.run_folder import RunFolder
from np_lightning.suites.job import RECORD_NAMES, Job
from np_lightning.training.sameness import changed_files

FINGERPRINT, FAILURE = ".fingerprint", "failure.json"


def state_of(job: Job, model: NeuralProcess, data: TaskDataModule) -> str:
    """One of: new, changed (its settings or data), begun, finished, outdated (its model now computes otherwise)."""
    stamp = job.folder / FINGERPRINT
    if stamp.exists() and stamp.read_text() != job.fingerprint:
        return "changed"
    with suppress(UsageError):  # data that cannot be read stops no other job
        if job.kind in RECORD_NAMES and changed_files(RunFolder(job.folder), data):
            return "changed"
    if not job.record.exists():
        return "begun" if stamp.exists() else "new"
    recorded = read_record(job.record)["model"].get("fingerprint")
    return "finished" if same_function(recorded, fingerprint(model)) else "outdated"


def set_aside(job: Job, out: Path) -> None:
    """Move a job's folder, with the rollouts inside it, to where reports do not look. Nothing is deleted."""
    if job.folder.exists():
        target = out / ".superseded" / f"{job.folder.relative_to(out)}-{time.time_ns()}"
        target.parent.mkdir(parents=True, exist_ok=True)
        job.folder.rename(target)


def mark_begun(job: Job) -> None:
    write_text(job.folder / FINGERPRINT, job.fingerprint)
    (job.folder / FAILURE).unlink(missing_ok=True)


def mark_failed(job: Job, model: NeuralProcess, reason: str) -> None:
    """A record, so that a report can say why a cell is empty."""
    kind = f"bo{job.options['dim']}d" if job.searches_test_functions else job.kind  # of the record that it lacks
    content = {"failed": kind, "task": job.task, "model": describe_model(model)}
    content |= {"data": job.settings["data"]["class_path"], "reason": reason}
    write_record(job.folder / FAILURE, "failure", content, torch.device("cpu"))
