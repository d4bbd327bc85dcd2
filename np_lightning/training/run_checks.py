"""Whether a folder's run is the one that is asked for, and whether a test would leak its training tasks."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from np_lightning.data import TableDataModule, TaskDataModule
from np_lightning.data.base import TRAIN, VAL
from np_lightning.data.table import TEST
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.records.fingerprint import fingerprint, same_function
from np_lightning.records.packaged import is_packaged
from np_lightning.records.record import read_record
from np_lightning.records.user_code import callbacks_in_words, edited_classes
from np_lightning.settings.plan import Plan
from np_lightning.settings.schema import SETTINGS, SIZES, Flat, decisive, flatten
from np_lightning.storage import checkpoint_format
from np_lightning.storage.checkpoint_format import class_path_of, init_defaults
from np_lightning.storage.restoring import restore_data
from np_lightning.storage.run_folder import RunFolder
from np_lightning.storage.yaml_files import read_yaml

REMEDY = "Choose another folder with --run_dir, or pass --overwrite to discard that run."


def require_same_settings(folder: RunFolder, plan: Plan) -> None:
    if not folder.config.exists():
        raise UsageError(f"{folder.path} holds a run without its config.yaml. {REMEDY}")
    asked = decisive(plan.config)
    saved = asked | _defaults(plan) | flatten(read_yaml(folder.config))  # an earlier version lacked some settings
    changes = [f"  {key}: {saved[key]} there, {value} here" for key, value in asked.items() if saved[key] != value]
    if changes:
        raise UsageError("\n".join([f"{folder.path} holds a run with different settings:", *changes[:5], REMEDY]))


def require_same_data(folder: RunFolder, data: TaskDataModule) -> None:
    if changed := changed_files(folder, data):
        raise UsageError(
            f"{changed} has changed since the run in {folder.path} read it. Put it back, or start anew.\n{REMEDY}"
        )


def require_same_code(folder: RunFolder, model: NeuralProcess, facts: dict[str, Any]) -> None:
    """``facts`` are the new run's. What an earlier version has not recorded counts as the same."""
    stored, records = stored_facts(folder), _records_in(folder)
    if stored.get("callbacks", facts["callbacks"]) != facts["callbacks"]:
        there, here = (callbacks_in_words(each["callbacks"]) for each in (stored, facts))
        raise UsageError(f"{folder.path} holds a run with other callbacks:\n  {there} there, {here} here\n{REMEDY}")
    edited = edited_classes(stored.get("code"), facts["code"])
    is_own = not is_packaged(class_path_of(type(model)))
    if is_own and records and not same_function(records[0]["model"].get("fingerprint"), fingerprint(model)):
        edited = edited or [type(model).__name__]
    if edited:
        raise UsageError(
            f"The code of {' and '.join(edited)} has changed since the run in {folder.path} began. "
            f"Put it back, or start anew.\n{REMEDY}"
        )


def stored_facts(folder: RunFolder) -> dict[str, Any]:
    if records := _records_in(folder):
        return records[0]["run"]
    if folder.checkpoint.exists():
        return checkpoint_format.read(folder.checkpoint)[checkpoint_format.KEY].get("run", {})
    return {}


def _records_in(folder: RunFolder) -> list[dict[str, Any]]:
    return [read_record(file) for file in (folder.record, folder.validation) if file.exists()]


def require_same_split(checkpoint: Path, entry: dict[str, Any], data: TaskDataModule, side: str = TEST) -> None:
    """Refuses to score a model on tasks of a table that it has trained on. ``entry`` is ours in the checkpoint."""
    if not isinstance(data, TableDataModule):
        return
    saved = entry.get("data")
    same_file = saved and saved["init_args"].get("path") == data.hparams["path"]
    is_seen = not set(data.task_hashes(side)).isdisjoint(entry.get("trained_tasks", ()))
    if entry.get("refitted") and (same_file or is_seen or _was_its_table(entry, data)):
        raise UsageError(
            f"{checkpoint} has trained on every row of its table, which {data.path} repeats. Name its run's folder, "
            "whose best.ckpt has not, or a file of new tasks with --data.path."
        )
    if saved and same_file:
        as_trained: Any = restore_data(saved, TaskDataModule)
        if (changed := changed_files(RunFolder(checkpoint.parent), as_trained)) and as_trained.is_dealt_anew():
            raise UsageError(
                f"{changed} has changed since this run read it, and the run's split could now test on tasks that it "
                "trained on. Put the file back, train again, or name a file of new tasks with --data.path."
            )
    if is_seen:
        raise UsageError(
            f"{data.path}, split in this way, would score {checkpoint} on tasks that it trained on. "
            "Keep its run's table and split, or name a file of new tasks with --data.path."
        )


def _was_its_table(entry: dict[str, Any], data: TableDataModule) -> bool:
    """For a checkpoint without ``trained_tasks``: an exact copy, or a file that shares tasks with the original."""
    if "trained_tasks" in entry:
        return False
    with suppress(UsageError, OSError):  # the original may be gone
        original: Any = restore_data(entry["data"], TaskDataModule)
        if not set(data.task_hashes(TEST)).isdisjoint(original.task_hashes(TRAIN, VAL, TEST)):
            return True
    return data.content_digest() == entry.get("run", {}).get("data_digest")


def changed_files(folder: RunFolder, data: TaskDataModule) -> str | None:
    """The user's file or folder, if it no longer holds what the run has read. One that is gone cannot be told."""
    places = [str(value) for name, value in data.hparams.items() if data.role_of(name) == "place" and value]
    reads_own_files = type(data).content_digest is not TaskDataModule.content_digest
    if not reads_own_files or not all(Path(place).exists() for place in places):
        return None
    records, facts = _records_in(folder), stored_facts(folder)
    if "data_digest" in facts:
        is_same = _loaded(_as_stored(data, folder)).content_digest() == facts["data_digest"]
    elif records and (digest := records[0]["identity"]["task"]["digest"]):  # an earlier version's, of its test tasks
        is_same = _loaded(_as_stored(data, folder)).digest(records[0]["scores"]) == digest
    else:
        return None
    return None if is_same else ", ".join(places) or f"The data of {type(data).__name__}"


def _as_stored(data: TaskDataModule, folder: RunFolder) -> TaskDataModule:
    """With the run's own values of the arguments whose defaults have changed since."""
    if not (data.former_defaults and folder.config.exists()):
        return data
    saved = flatten(read_yaml(folder.config))
    then = {name: saved.get(f"data.{name}", old) for name, old in data.former_defaults.items() if name in data.hparams}
    return data if then.items() <= data.hparams.items() else type(data)(**dict(data.hparams) | then)


def _loaded(data: TaskDataModule) -> TaskDataModule:
    data.prepare_data()
    data.setup("fit")
    return data


def _defaults(plan: Plan) -> Flat:
    classes: dict[str, type] = {"trainer": Trainer, "model": type(plan.model), "data": type(plan.data)}
    defaults = flatten({section: init_defaults(cls) for section, cls in classes.items()})
    defaults |= flatten({"data": plan.data.former_defaults})
    for size in SIZES:  # which config.yaml leaves to the data
        defaults.pop(f"model.{size}", None)
    return defaults | {key: setting.default for key, setting in SETTINGS.items()}
