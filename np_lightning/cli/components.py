"""The ``model`` and ``data`` settings: finding their classes, and laying flags over a checkpoint's arguments."""

from importlib import import_module
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from np_lightning import checkpoint_format, config_files
from np_lightning.cli.options import condensed
from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError, suggestion
from np_lightning.models import NeuralProcess

BASES: dict[str, type] = {"model": NeuralProcess, "data": TaskDataModule}


def class_named(name: str, section: str) -> type:
    """The class that a user asks for in a config or flag. Unlike a checkpoint's, its module may be imported."""
    module, _, short_name = name.rpartition(".")
    if module:
        try:
            import_module(module)
        except ModuleNotFoundError as error:
            raise UsageError(
                f"Cannot import {name}: {error}. If it is in a file of yours, pass --import FILE.py."
            ) from error
    classes: list[type] = list(checkpoint_format.subclasses(BASES[section]))
    for cls in classes:
        if cls.__name__ == short_name and cls.__module__.startswith(module):
            return cls
    nearest = suggestion(short_name, [cls.__name__ for cls in classes])
    raise UsageError(f"There is no {section} class '{name}'.{nearest} If it is yours, pass --import FILE.py.")


def take_flags(settings: dict[str, Any], args: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Move ``--model``, ``--data`` and their dotted flags from the arguments into the settings."""
    rest = []
    remaining = iter(args)
    for arg in remaining:
        key, equals, value = arg.removeprefix("--").partition("=")
        if arg.startswith("--") and key.partition(".")[0] in BASES:
            settings = config_files.merge(
                settings, config_files.normalised({key: value if equals else next(remaining, "")})
            )
        else:
            rest.append(arg)
    return settings, rest


def check_keys(section: str, cls: type, given: dict[str, Any]) -> None:
    accepted = checkpoint_format.init_parameters(cls)
    for key in given:
        if key not in accepted:
            raise UsageError(f"{cls.__name__} has no setting '{section}.{key}'.{suggestion(key, accepted)}")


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
    changes = given.get("init_args", {})
    check_keys(section, cls, changes)
    same_class = saved and saved["class_path"].rpartition(".")[2] == cls.__name__
    kept = (
        {key: value for key, value in saved["init_args"].items() if key not in changes} if saved and same_class else {}
    )
    check_keys(section, cls, kept)

    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(cls, skip=set(kept), fail_untyped=False)
    try:
        return cls(**kept, **vars(parser.instantiate(parser.parse_object(changes))))
    except ArgumentError as error:
        raise UsageError(f"In the {section} settings: {condensed(str(error))}") from error
