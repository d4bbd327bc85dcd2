"""A model or DataModule: from settings, or from a checkpoint with the user's flags laid over it."""

from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser

from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.pretrained import pretrained_names
from np_lightning.settings.classes import BASES, check_keys, class_named
from np_lightning.settings.config_files import merge
from np_lightning.settings.defaults import with_defaults
from np_lightning.settings.flags import arguments_for
from np_lightning.settings.options import parsed
from np_lightning.storage import checkpoint_format
from np_lightning.storage.restoring import restore, restore_data

READING_GAPS = {"init_args": {"accepts_missing": True}}


def needs_to_read_gaps(model: NeuralProcess, data: TaskDataModule) -> bool:
    """Whether to build it again, with ``READING_GAPS`` under its settings."""
    can_learn = "accepts_missing" in checkpoint_format.init_parameters(type(model))
    return can_learn and not model.accepts_missing and data.has_gaps


def model_of(settings: dict[str, Any], data: TaskDataModule) -> NeuralProcess:
    """As ``fit`` builds it for that data: the model of ``init``, if that is there yet, or else a new one."""
    if (init := settings.get("init")) and (Path(init).expanduser().exists() or init in pretrained_names()):
        return restore(checkpoint_format.read(checkpoint_format.locate(init, tested=True)), NeuralProcess)
    given = merge(settings.get("model") or {}, {"init_args": {"dim_x": data.dim_x, "dim_y": data.dim_y}})
    model = build("model", given)
    return build("model", merge(READING_GAPS, given)) if needs_to_read_gaps(model, data) else model


def build(section: str, given: dict[str, Any]) -> Any:
    """A new model or DataModule, from the user's own settings."""
    if "class_path" not in given:
        raise UsageError(f"No {section} is set. Pass a config that names one: see `np-lightning list`.")
    cls = class_named(given["class_path"], section)
    return cls(**_arguments(cls, section, given))


def restore_model(checkpoint: dict[str, Any], given: dict[str, Any]) -> NeuralProcess:
    """With the user's changes."""
    cls, changes = _changes("model", checkpoint[checkpoint_format.KEY]["model"], given)
    return restore(checkpoint, NeuralProcess, changes, cls)


def data_for(model: NeuralProcess, settings: dict[str, Any]) -> TaskDataModule:
    """What it trained on, with the changes of a task's settings as they are for this kind of model."""
    given = with_defaults(settings, {"model": type(model)}).get("data") or {}
    if "class_path" not in given and not model.trained_on:
        raise UsageError("The checkpoint does not say what data it was trained on. Pass --config or --data.")
    if not model.trained_on:
        return build("data", given)
    cls, changes = _changes("data", model.trained_on, given)
    return restore_data(model.trained_on, TaskDataModule, changes, cls)


def _changes(section: str, saved: dict[str, Any], given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The class, and its arguments beyond the saved ones. The parser never sees those: it imports what they name."""
    if "class_path" in given:
        cls = class_named(given["class_path"], section)
    else:
        cls = checkpoint_format.imported_class(saved["class_path"], BASES[section])
    is_same = saved["class_path"].rpartition(".")[2] == cls.__name__
    kept = {*getattr(cls, "former_defaults", {}), *saved["init_args"]} if is_same else set()
    return cls, _arguments(cls, section, given, kept - set(given.get("init_args", {})))


def _arguments(cls: type, section: str, given: dict[str, Any], skip: set[str] | None = None) -> dict[str, Any]:
    arguments = arguments_for(cls, section, given.get("init_args", {}))
    check_keys(section, cls, arguments)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(
        cls, skip=(skip or set()) & set(checkpoint_format.init_parameters(cls)), fail_untyped=False
    )
    return vars(parser.instantiate(parsed(parser, arguments, f"In the {section} settings: ")))
