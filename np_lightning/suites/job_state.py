"""What a job's folder says about it: finished, begun, failed, or made from other settings."""

import time
from contextlib import suppress
from pathlib import Path

import torch
from lightning.pytorch import Callback

from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.records.fingerprint import fingerprint, same_function
from np_lightning.records.record import describe_model, read_record, write_record
from np_lightning.records.user_code import describe_code, edited_classes
from np_lightning.settings.imports import IMPORTED
from np_lightning.storage.checkpoint_format import subclasses
from np_lightning.storage.files import write_text
from np_lightning.storage.run_folder import RunFolder
from np_lightning.suites.job import RECORD_NAMES, Job
from np_lightning.training.run_checks import changed_files, stored_facts

FINGERPRINT, FAILURE = ".fingerprint", "failure.json"


def state_of(job: Job, model: NeuralProcess, data: TaskDataModule) -> str:
    """One of: new, changed (its settings or data), begun, finished, outdated (its code is not what it ran with)."""
    stamp = job.folder / FINGERPRINT
    if stamp.exists() and stamp.read_text() != job.fingerprint:
        return "changed"
    with suppress(UsageError):  # data that cannot be read stops no other job
        if job.kind in RECORD_NAMES and changed_files(RunFolder(job.folder), data):
            return "changed"
    is_edited = job.kind in RECORD_NAMES and _has_other_code(RunFolder(job.folder), model, data)
    if not job.record.exists():
        return "changed" if is_edited else "begun" if stamp.exists() else "new"
    recorded = read_record(job.record)["model"].get("fingerprint")
    return "finished" if same_function(recorded, fingerprint(model)) and not is_edited else "outdated"


def _has_other_code(folder: RunFolder, model: NeuralProcess, data: TaskDataModule) -> bool:
    if not IMPORTED and not describe_code([type(model), type(data)]):  # which spares reading every checkpoint
        return False
    with suppress(UsageError):  # the job itself reports a checkpoint that cannot be read
        stored = stored_facts(folder)
        names = {each["name"] for each in stored.get("callbacks", [])}
        classes = [type(model), type(data), *(cls for cls in subclasses(Callback) if cls.__name__ in names)]
        return bool(edited_classes(stored.get("code"), describe_code(classes)))
    return False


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
