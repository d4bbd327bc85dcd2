"""Reading a command's flags."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

from np_lightning.errors import UsageError
from np_lightning.settings.options import Options


def take_option(args: list[str], *flags: str) -> tuple[list[str], list[str]]:
    """The values of an option that must be read before the full parser can be built, and the other arguments."""
    values, rest, remaining = [], [], iter(args)
    for arg in remaining:
        flag, equals, value = arg.partition("=")
        if flag not in flags:
            rest.append(arg)
        elif equals or not (value := next(remaining, "--")).startswith("--"):
            values.append(value)
        else:
            raise UsageError(f"{flag} needs a value.")
    return values, rest


def with_types(function: Callable[..., Any], types: Mapping[str, Any]) -> Callable[..., Any]:
    """A function's signature and help, for the shell, where a table, a picture or a model can only be a path."""

    def in_the_shell() -> None: ...

    own = signature(function)
    parameters = [each.replace(annotation=types.get(name, each.annotation)) for name, each in own.parameters.items()]
    in_the_shell.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    in_the_shell.__doc__ = function.__doc__
    return in_the_shell


def parse_options(command: str, function: Callable[..., Any], args: list[str], **switches: str) -> dict[str, Any]:
    """A list option takes its items one after another, and a switch may stand alone for true."""
    options = Options(command, function, **switches)
    if "--help" in args or "-h" in args:
        options.parser.parse_args(["--help"])
    given: dict[str, Any] = {}
    for key, values in _grouped(args):
        if not values and bool not in options.types_of(key):
            raise UsageError(f"--{key} needs a value.")
        if options.takes_list(key):
            given[key] = given.get(key, []) + values
        elif len(values) > 1:
            raise UsageError(f"--{key} takes one value, got {len(values)}: {' '.join(values)}")
        else:
            given[key] = values[0] if values else True
    return options.checked(given)


def _grouped(args: list[str]) -> list[tuple[str, list[str]]]:
    """Each flag's name, with the values that follow it."""
    groups: list[tuple[str, list[str]]] = []
    for arg in args:
        if arg.startswith("--"):
            key, equals, value = arg[2:].partition("=")
            groups.append((key, [value] if equals else []))
        elif groups:
            groups[-1][1].append(arg)
        else:
            raise UsageError(f"'{arg}' needs an option's name before it. See --help.")
    return groups
