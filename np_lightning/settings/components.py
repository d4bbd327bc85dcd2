"""A model or DataModule from a checkpoint's arguments, with the user's flags laid over them."""

from typing import Any

from jsonargparse import ArgumentParser

from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.settings.classes import BASES, check_keys, class_named
from np_lightning.settings.config_files import merge
from np_lightning.settings.defaults import with_defaults
from np_lightning.settings.flags import arguments_for
from np_lightning.settings.options import parsed
from np_lightning.storage import checkpoint_format

READING_GAPS = {"init_args": {"accepts_missing": True}}


def needs_to_read_gaps(model: NeuralProcess, data: TaskDataModule) -> bool:
    """Whether to build it again, with ``READING_GAPS`` under its settings."""
    can_learn = "accepts_missing" in checkpoint_format.init_parameters(type(model))
    return can_learn and not model.accepts_missing and data.has_gaps


def new_model(given: dict[str, Any], data: TaskDataModule) -> NeuralProcess:
    """As ``fit`` builds it for that data."""
    settings = merge(given, {"init_args": {"dim_x": data.dim_x, "dim_y": data.dim_y}})
    model = rebuild("model", None, settings)
    return rebuild("model", None, merge(READING_GAPS, settings)) if needs_to_read_gaps(model, data) else model


def rebuild(section: str, saved: dict[str, Any] | None, given: dict[str, Any]) -> Any:
    """A checkpoint's model or DataModule, with the user's changes.

    The saved arguments go straight to the constructor. The parser never sees them, since it imports what they name.
    """
    if "class_path" in given:
        cls = class_named(given["class_path"], section)
    elif saved:
        cls = checkpoint_format.imported_class(saved["class_path"], BASES[section])
    else:
        raise UsageError("The checkpoint does not say what data it was trained on. Pass --config or --data.")
    changes = arguments_for(cls, section, given.get("init_args", {}))
    check_keys(section, cls, changes)
    kept = {}
    if saved and saved["class_path"].rpartition(".")[2] == cls.__name__:
        arguments = getattr(cls, "former_defaults", {}) | saved["init_args"]
        kept = {key: value for key, value in arguments.items() if key not in changes}
    check_keys(section, cls, kept)

    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(cls, skip=set(kept), fail_untyped=False)
    return cls(**kept, **vars(parser.instantiate(parsed(parser, changes, f"In the {section} settings: "))))


def rebuild_data(saved: dict[str, Any] | None, settings: dict[str, Any], model: NeuralProcess) -> Any:
    """With the changes of a task's settings, as they are for this kind of model."""
    return rebuild("data", saved, with_defaults(settings, {"model": type(model)}).get("data") or {})
