"""The ``model`` and ``data`` settings: finding their classes, and checking their keys."""

import sys
from importlib import import_module
from typing import Any

from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError, suggestion
from np_lightning.migrations.moved_names import retired_class
from np_lightning.models import NeuralProcess
from np_lightning.storage import checkpoint_format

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
    retired_class(name if module else f"np_lightning.models.{name}")
    classes: list[type] = list(checkpoint_format.subclasses(BASES[section]))
    named = [cls for cls in classes if cls.__name__ == short_name and cls.__module__.startswith(module)]
    # A cell that is run again leaves its earlier classes behind.
    current = [cls for cls in named if getattr(sys.modules.get(cls.__module__), short_name, None) is cls]
    if named:
        return (current or named)[0]
    nearest = suggestion(short_name, [cls.__name__ for cls in classes])
    raise UsageError(f"There is no {section} class '{name}'.{nearest} If it is yours, pass --import FILE.py.")


def names_class(settings: dict[str, Any], section: str) -> bool:
    return isinstance(settings.get(section), dict) and "class_path" in settings[section]


def require_class(settings: dict[str, Any], section: str) -> None:
    if not names_class(settings, section):
        raise UsageError(f"No {section} is set. Pass --config NAME (see `np-lightning list`) or --{section} CLASS.")


def check_keys(section: str, cls: type, given: dict[str, Any]) -> None:
    accepted = checkpoint_format.init_parameters(cls)
    for key in given:
        if key not in accepted:
            raise UsageError(f"{cls.__name__} has no setting '{section}.{key}'.{suggestion(key, accepted)}")
