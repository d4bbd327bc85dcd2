"""Commands whose options are a function's signature."""

import json
from collections.abc import Callable
from inspect import getdoc, signature
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from np_lightning.errors import UsageError, suggestion
from np_lightning.settings.messages import condensed


def parse_options(command: str, function: Callable[..., Any], args: list[str]) -> dict[str, Any]:
    """A list option takes its items one after another, and a switch may stand alone for true."""
    description = (getdoc(function) or "").partition("\nArgs:")[0]
    parser = ArgumentParser(
        prog=f"np-lightning {command}", description=description, exit_on_error=False, allow_abbrev=False
    )
    parser.add_function_arguments(function, as_group=False)
    parameters = signature(function).parameters
    spelled_out, key = [], ""
    for position, arg in enumerate(args):
        if arg.startswith("--"):
            key, equals, arg = arg[2:].partition("=")
            if key == "help":
                parser.parse_args(["--help"])
            if key not in parameters:
                raise UsageError(f"{command} has no option '--{key}'.{suggestion(key, parameters)}")
            if not equals:
                if position + 1 < len(args) and not args[position + 1].startswith("--"):
                    continue
                if parameters[key].annotation not in (bool, bool | None):
                    raise UsageError(f"--{key} needs a value.")
                arg = "true"
        is_list = bool(key) and str(parameters[key].annotation).startswith("list[")
        if key and parameters[key].annotation == list[str] | None:
            arg = json.dumps([arg])  # or the parser would read a name such as [m] or 2020 as YAML
        spelled_out.append(f"--{key}{'+' if is_list else ''}={arg}" if key else arg)
        key = key if is_list else ""
    try:
        return vars(parser.parse_args(spelled_out))
    except ArgumentError as error:
        raise UsageError(condensed(str(error))) from error
