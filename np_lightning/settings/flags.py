"""The values of flags. A path or a name is text whatever it holds, where YAML would read #2 as a comment."""

import json
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from jsonargparse import set_dumper, set_loader

from np_lightning.errors import UsageError
from np_lightning.settings.classes import BASES
from np_lightning.settings.config_files import merge, normalised
from np_lightning.settings.schema import SETTINGS
from np_lightning.storage.checkpoint_format import init_parameters
from np_lightning.storage.yaml_files import EXPONENT_FORM, dump_yaml, number_from, parse_yaml

TEXT_TYPES = (str, Path, list[str], NoneType, "str", "Path", "list[str]", "None")
TEXT_SETTINGS = [key for key, setting in SETTINGS.items() if setting.type == str | None]


def alternatives(annotation: Any) -> tuple[Any, ...]:
    if isinstance(annotation, str):  # as under `from __future__ import annotations`
        return tuple(annotation.replace(" ", "").split("|"))
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def value_of(given: Any, key: str, annotation: Any = Any) -> Any:
    """Reads lists, mappings and counts such as 1e5. The parser reads the other values, by their types."""
    if given is None and annotation in (bool, int, float, str):
        raise UsageError(f"'{key}' has no value.")
    if not isinstance(given, str) or all(each in TEXT_TYPES for each in alternatives(annotation)):
        return given
    if given.startswith(("[", "{")):
        return parse_yaml(given, f"The value of {key}")
    return number_from(given) if EXPONENT_FORM.match(given) else given


def arguments_for(cls: type, section: str, given: Mapping[str, Any]) -> dict[str, Any]:
    arguments = dict(given)
    for name, parameter in init_parameters(cls).items():
        if name in given and given[name] is not parameter.default:
            arguments[name] = value_of(given[name], f"{section}.{name}", parameter.annotation)
    return arguments


def take_flags(args: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The flags of the model, the data, paths and names, as settings. Also the other arguments."""
    settings: dict[str, Any] = {}
    rest, remaining = [], iter(args)
    for arg in remaining:
        key, equals, value = arg.removeprefix("--").partition("=")
        is_ours = key in TEXT_SETTINGS or (key.partition(".")[0] in BASES and not key.endswith(".help"))
        if not (arg.startswith("--") and is_ours):
            rest.append(arg)
            continue
        if not equals and (value := next(remaining, "--")).startswith("--"):
            raise UsageError(f"--{key} needs a value.")
        settings = merge(settings, normalised({key: value_of(value, key) if key in BASES else value}))
    return settings, rest


class _Text(str):
    """jsonargparse takes the text null for None before it asks any loader, but only in a plain string."""


def shielded(value: Any) -> Any:
    """A copy of settings, for the parser."""
    if isinstance(value, dict):
        return {key: shielded(each) for key, each in value.items()}
    return _Text(value) if str(value).strip() == "null" else deepcopy(value)


def parser_mode(meanings: Mapping[str, Any] | None = None) -> str:
    """For jsonargparse, which by itself reads every string as YAML. Here it does so only for those in ``meanings``."""
    known = dict(meanings or {})

    def dump(settings: Any) -> str:
        text = dump_yaml(settings)
        known[text] = settings  # the parser reads back what it has dumped of a class's arguments
        return text

    def load(text: str) -> Any:
        if text in known:
            return deepcopy(known[text])
        with suppress(ValueError):
            if not text.lstrip().startswith(("[", "{", '"', "null")):  # a number, for an argument without a type
                return json.loads(text)
        return text

    set_loader("np-lightning", load)
    set_dumper("np-lightning", dump)
    return "np-lightning"
