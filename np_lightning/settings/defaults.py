"""``defaults_for``: how a task trains each kind of model, and how a model meets each kind of data.

An entry applies to a class and its subclasses, and only the nearest one does. Every other setting beats it.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from np_lightning.errors import UsageError, suggestion
from np_lightning.settings.classes import BASES, class_named
from np_lightning.settings.config_files import DEFAULTS_FOR, merge
from np_lightning.storage.checkpoint_format import class_path_of, init_parameters, subclasses


def classes_in(settings: Mapping[str, Any]) -> dict[str, type]:
    """Those of ``model`` and ``data`` that can be found. The parser explains the others."""
    classes = {}
    for section in BASES:
        given = settings.get(section)
        name = str(given.get("class_path", "")) if isinstance(given, dict) else ""
        with suppress(UsageError):
            if all(part.isidentifier() for part in name.split(".")):
                classes[section] = class_named(name, section)
    return classes


def defaults_of(settings: Mapping[str, Any], classes: Mapping[str, type]) -> dict[str, Any]:
    entries = settings.get(DEFAULTS_FOR) or {}
    defaults: dict[str, Any] = {}
    for section in ("data", "model"):  # what the task asks of a model beats the model's own preference
        if section not in classes:
            continue
        lineage = classes[section].__mro__
        names = [name for cls in lineage for name in (class_path_of(cls), cls.__name__) if name in entries]
        defaults = merge(defaults, entries[names[0]] if names else {})
    return defaults


def with_defaults(settings: Mapping[str, Any], classes: Mapping[str, type] | None = None) -> dict[str, Any]:
    """The last step in reading settings. ``classes`` are those that an instance or a checkpoint has decided.

    A class gets only the arguments that it takes. A report names those that its model went without.
    """
    classes = {**classes_in(settings), **(classes or {})}
    defaults = defaults_of(settings, classes)
    for section in set(BASES) & set(defaults):
        accepted = init_parameters(classes[section]) if section in classes else {}
        offered = (defaults.pop(section) or {}).get("init_args", {})
        for name in set(offered) - set(accepted):
            known: list[type] = list(subclasses(BASES[section]))
            if not any(name in init_parameters(cls) for cls in known):
                raise UsageError(f"In {DEFAULTS_FOR}, no {section} takes '{name}'.{suggestion(name, accepted)}")
        is_ours = section in classes and class_path_of(classes[section]).startswith("np_lightning.")
        if is_ours and offered.get("likelihood") and "likelihood" not in accepted:
            raise UsageError(f"{classes[section].__name__} cannot take the likelihood {offered['likelihood']}.")
        if taken := {name: value for name, value in offered.items() if name in accepted}:
            defaults[section] = {"init_args": taken}
    return merge(defaults, {key: value for key, value in settings.items() if key != DEFAULTS_FOR})
