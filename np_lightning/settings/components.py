"""A model or DataModule: from settings, or from a checkpoint with the user's flags laid over it."""

from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentParser

from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.pretrained import pretrained_names
from np_lightning.settings.classes import BASES, check_keys, class_named, require_class
from np_lightning.settings.defaults import with_defaults
from np_lightning.settings.flags import arguments_for
from np_lightning.settings.new_head import with_likelihood
from np_lightning.settings.options import parsed
from np_lightning.settings.schema import SIZES
from np_lightning.storage import checkpoint_format
from np_lightning.storage.restoring import restore, restore_data


def new_model(cls: type, arguments: dict[str, Any], data: TaskDataModule, given: dict[str, Any]) -> NeuralProcess:
    """From parsed ``arguments``. The data decides its sizes and, unless ``given`` does, whether it reads gaps."""
    accepted, random_state = checkpoint_format.init_parameters(cls), torch.get_rng_state()
    arguments = arguments | {size: getattr(data, size) for size in SIZES if size in accepted}
    model = cls(**arguments)
    may_choose = "accepts_missing" in accepted and "accepts_missing" not in given.get("init_args", {})
    if may_choose and not model.accepts_missing and data.has_gaps:
        torch.set_rng_state(random_state)
        return cls(**arguments | {"accepts_missing": True})
    return model


def model_of(settings: dict[str, Any], data: TaskDataModule) -> NeuralProcess:
    """As ``fit`` builds it for that data: the model of ``init``, if that is there yet, or else a new one."""
    if (init := settings.get("init")) and (Path(init).expanduser().exists() or init in pretrained_names()):
        model = restore(checkpoint_format.read(checkpoint_format.locate(init, tested=True)), NeuralProcess)
        likelihood = (settings.get("model") or {}).get("init_args", {}).get("likelihood")
        return with_likelihood(model, likelihood) if likelihood else model
    cls = _class_in(given := settings.get("model") or {}, "model")
    return new_model(cls, _arguments(cls, "model", given, set(SIZES)), data, given)


def build(section: str, given: dict[str, Any]) -> Any:
    """A new model or DataModule, from the user's own settings."""
    cls = _class_in(given, section)
    return cls(**_arguments(cls, section, given, set()))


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


def _class_in(given: dict[str, Any], section: str) -> type:
    require_class({section: given}, section)
    return class_named(given["class_path"], section)


def _arguments(cls: type, section: str, given: dict[str, Any], skip: set[str]) -> dict[str, Any]:
    arguments = arguments_for(cls, section, {k: v for k, v in given.get("init_args", {}).items() if k not in skip})
    check_keys(section, cls, arguments)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(cls, skip=skip & set(checkpoint_format.init_parameters(cls)), fail_untyped=False)
    return vars(parsed(parser, arguments, f"In the {section} settings: "))
