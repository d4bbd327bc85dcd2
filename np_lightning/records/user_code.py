"""What a run's settings do not hold: the code of the user's own classes, and the callbacks that can change its result.

The code is that which runs, not that on the disk, which may have been edited since it was imported. So it is read as
bytecode, in which comments and layout leave no trace, and which compares only within one version of Python.
"""

import dis
import inspect
import platform
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from lightning.pytorch import Callback, callbacks

from np_lightning.data.base import digest_of

#: These only watch. Any other callback may change the weights, unless it sets ``changes_result = False``.
WATCHERS = (
    callbacks.Checkpoint,
    callbacks.DeviceStatsMonitor,
    callbacks.LearningRateMonitor,
    callbacks.ModelSummary,
    callbacks.ProgressBar,
    callbacks.ThroughputMonitor,
)
#: Members of a class that decide no score.
COSMETIC = ("preview", "display_name")
#: Instructions that depend on the layout of lines, or on the notebook cell in which a module was imported.
FILLERS = ("NOP", "EXTENDED_ARG", "PUSH_NULL")
SCALARS = (bool, int, float, complex, str, bytes, type(None))


def beyond_settings(model: Any, data: Any, given: Iterable[Callback]) -> dict[str, Any]:
    """A run's facts ``callbacks`` and ``code``."""
    deciding = [each for each in given if getattr(each, "changes_result", not isinstance(each, WATCHERS))]
    code = describe_code(map(type, [model, data, *deciding]))
    return {"callbacks": list(map(_describe_callback, deciding)), "code": code}


def callbacks_in_words(described: Iterable[Mapping[str, Any]]) -> str:
    calls = (f"{each['name']}({', '.join(map('='.join, each['arguments'].items()))})" for each in described)
    return ", ".join(calls) or "no callbacks"


def _describe_callback(callback: Callback) -> dict[str, Any]:
    """Its class, and the attributes that hold its constructor's arguments, or all if those have other names."""
    held = {name.lstrip("_"): value for name, value in vars(callback).items()}
    asked = set(inspect.signature(type(callback)).parameters) - {"args"}
    if asked - {"kwargs"} <= set(held):
        held = {name: value for name, value in held.items() if name in asked}
    return {"name": type(callback).__name__, "arguments": {name: _as_text(held[name]) for name in sorted(held)}}


def describe_code(classes: Iterable[type]) -> dict[str, Any] | None:
    """A digest for each class that is the user's own, or None if none is."""
    own = [cls for cls in classes if _is_own(cls)]
    digests = {cls.__qualname__: digest_of(text.encode() + b"\0" for text in _read(cls, set())) for cls in own}
    return {"python": platform.python_version(), "classes": digests} if digests else None


def edited_classes(first: Mapping[str, Any] | None, second: Mapping[str, Any] | None) -> list[str]:
    """Those that two results of ``describe_code`` are known to disagree on."""
    if not (first and second and first["python"] == second["python"]):
        return []
    return [name for name, digest in first["classes"].items() if second["classes"].get(name, digest) != digest]


def _is_own(thing: Any) -> bool:
    """Neither ours, Python's nor an installed library's. A notebook's and a script's module is ``__main__``."""
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    folders = PurePath(getattr(sys.modules.get(name), "__file__", None) or "").parts
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(folders)
    return not is_installed and name.partition(".")[0] not in {"np_lightning", *sys.stdlib_module_names}


def _read(thing: Any, seen: set[int]) -> Iterator[str]:
    """A constant, or a class or function of the user's with all of theirs that it names.

    Lists, dicts and other objects are passed over: they may be caches or logs, which change as a run goes.
    """
    if _is_constant(thing):
        yield _as_text(thing)
    elif isinstance(thing, property):
        yield from _read(thing.fget, seen)
    elif isinstance(thing, staticmethod | classmethod | FunctionType) and hasattr(thing, "__wrapped__"):
        yield from _read(thing.__wrapped__, seen)
    elif isinstance(thing, cached_property | partial):
        yield from _read(thing.func, seen)
    elif isinstance(thing, type | FunctionType) and id(thing) not in seen and _is_own(thing):
        seen.add(id(thing))
        if isinstance(thing, FunctionType):
            yield from _instructions(thing.__code__)
        for part in _parts_of(thing):
            yield from _read(part, seen)


def _parts_of(thing: type | FunctionType) -> Iterator[Any]:
    if isinstance(thing, type):
        for base in thing.__bases__:
            yield base if _is_own(base) else base.__name__
        for name, member in sorted(vars(thing).items()):
            is_pythons = name.startswith("__") and not isinstance(member, FunctionType)
            if not is_pythons and name not in COSMETIC:
                yield from (name, member)
        return
    yield from (*(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values(), *_enclosed(thing))
    names = sorted(_names_in(thing.__code__) - {"__name__", "__file__", "__doc__"})
    for named in (thing.__globals__[name] for name in names if name in thing.__globals__):
        yield named
        if isinstance(named, ModuleType) and _is_own(named):
            yield from (vars(named)[name] for name in names if name in vars(named))


def _enclosed(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            yield cell.cell_contents


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def _instructions(code: CodeType) -> Iterator[str]:
    steps = [step for step in dis.get_instructions(code) if step.opname not in FILLERS]
    offsets = [step.offset for step in steps]
    for step in steps:
        yield step.opname.replace("LOAD_METHOD", "LOAD_ATTR")
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        elif step.opcode in dis.hasjrel:
            yield str(bisect_left(offsets, step.argval))
        else:  # Python 3.11 gives only the position of a call's keywords
            yield _as_text(code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval)


def _is_constant(value: Any) -> bool:
    return isinstance(value, SCALARS) or (isinstance(value, tuple | frozenset) and all(map(_is_constant, value)))


def _as_text(value: Any, depth: int = 8) -> str:
    """The same in every process, which an object's address and a set's order are not."""
    if isinstance(value, (*SCALARS, slice)):
        return repr(value)
    if depth and isinstance(value, FunctionType):
        return f"{value.__qualname__}{_as_text(list(_enclosed(value)), depth - 1)}"
    if depth and isinstance(value, tuple | list | dict | set | frozenset):
        parts = [_as_text(each, depth - 1) for each in (value.items() if isinstance(value, dict) else value)]
        return f"({', '.join(parts if isinstance(value, tuple | list) else sorted(parts))})"
    return getattr(value, "__qualname__", type(value).__qualname__)
