"""Commands whose options are a function's signature."""

from collections.abc import Callable
from inspect import getdoc, signature
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from np_lightning.errors import UsageError, suggestion


def parse_options(command: str, function: Callable[..., Any], args: list[str]) -> dict[str, Any]:
    description = (getdoc(function) or "").partition("\nArgs:")[0]
    parser = ArgumentParser(
        prog=f"np-lightning {command}", description=description, exit_on_error=False, allow_abbrev=False
    )
    parser.add_function_arguments(function, as_group=False)
    known = [*signature(function).parameters, "help"]
    for arg in args:
        if arg.startswith("--") and (key := arg[2:].partition("=")[0]) not in known:
            raise UsageError(f"{command} has no option '--{key}'.{suggestion(key, known)}")
    try:
        return vars(parser.parse_args(args))
    except ArgumentError as error:
        raise UsageError(condensed(str(error))) from error


def condensed(message: str) -> str:
    """jsonargparse lists every type that a value failed to be. The key and the value are in the first and last lines."""
    lines = [line.strip(" -") for line in message.splitlines() if line.strip()]
    telling = [
        line for line in lines if not line.startswith(("Problem with given class_path", "Errors:", "Given value type"))
    ]
    return " ".join(list(dict.fromkeys(telling))[:5])[:500]
