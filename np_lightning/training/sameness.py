"""Whether the run in a folder is the one that is asked for, so that it may be continued or shown."""

from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from np_lightning.data import TableDataModule, TaskDataModule
from np_lightning.errors import UsageError
from np_lightning.records.record import read_record
from np_lightning.settings.components import rebuild
from np_lightning.settings.plan import Plan
from np_lightning.settings.schema import SETTINGS, SIZES, Flat, decisive, flatten
from np_lightning.storage import checkpoint_format
from np_lightning.storage.checkpoint_format import init_defaults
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


def require_same_split(checkpoint: Path, entry: dict[str, Any], data: TaskDataModule) -> None:
    """Refuses to test a model on rows of its table that it may have trained on. ``entry`` is ours in the checkpoint."""
    saved = entry.get("data")
    if not (isinstance(data, TableDataModule) and saved and saved["init_args"].get("path") == data.hparams["path"]):
        return
    if entry.get("refitted"):
        raise UsageError(
            f"{checkpoint} has trained on every row of {data.path}. Name its run's folder, whose best.ckpt has not, "
            "or a file of new tasks with --data.path."
        )
    as_trained = rebuild("data", saved, {})
    if (changed := changed_files(RunFolder(checkpoint.parent), as_trained)) and as_trained.is_dealt_anew():
        raise UsageError(
            f"{changed} has changed since this run read it, and the run's split could now test on tasks that it "
            "trained on. Put the file back, train again, or name a file of new tasks with --data.path."
        )


def changed_files(folder: RunFolder, data: TaskDataModule) -> str | None:
    """The user's file or folder, if it no longer holds what the run has read. One that is gone cannot be told."""
    places = [str(value) for name, value in data.hparams.items() if data.role_of(name) == "place" and value]
    reads_own_files = type(data).content_digest is not TaskDataModule.content_digest
    if not reads_own_files or not all(Path(place).exists() for place in places):
        return None
    records = [read_record(file) for file in (folder.record, folder.validation) if file.exists()]
    if records:
        facts = records[0]["run"]
    elif folder.checkpoint.exists():
        facts = checkpoint_format.read(folder.checkpoint)[checkpoint_format.KEY].get("run", {})
    else:
        return None

    if "data_digest" in facts:
        is_same = _loaded(data).content_digest() == facts["data_digest"]
    elif records and (digest := records[0]["identity"]["task"]["digest"]):  # an earlier version's, of its test tasks
        as_then = type(data)(**dict(data.hparams) | data.former_defaults) if data.former_defaults else data
        is_same = _loaded(as_then).digest(records[0]["scores"]) == digest
    else:
        return None
    return None if is_same else ", ".join(places) or f"The data of {type(data).__name__}"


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
