"""Options that are a function's signature, with its docstring as their help."""

from collections.abc import Callable
from inspect import getdoc, signature
from typing import Any, get_origin

from jsonargparse import ArgumentError, ArgumentParser, Namespace

from np_lightning.errors import UsageError, suggestion
from np_lightning.settings.flags import alternatives, parser_mode, shielded, value_of
from np_lightning.settings.messages import condensed


class Options:
    """``switches`` are further options that are true by default, with their help."""

    def __init__(self, command: str, function: Callable[..., Any], **switches: str) -> None:
        self.command = command
        description = (getdoc(function) or "").partition("\nArgs:")[0]
        self.parser = ArgumentParser(prog=f"np-lightning {command}", description=description, exit_on_error=False)
        self.parser.add_function_arguments(function, as_group=False)
        self.types = {name: parameter.annotation for name, parameter in signature(function).parameters.items()}
        for name, meaning in switches.items():
            self.parser.add_argument(f"--{name}", type=bool, default=True, help=meaning)
            self.types[name] = bool

    def types_of(self, key: str) -> tuple[Any, ...]:
        """The alternatives that an option takes."""
        if key not in self.types:
            raise UsageError(f"{self.command} has no option '--{key}'.{suggestion(key, self.types)}")
        return alternatives(self.types[key])

    def takes_list(self, key: str) -> bool:
        return get_origin(self.types_of(key)[0]) is list

    def checked(self, given: dict[str, Any]) -> dict[str, Any]:
        """Every option's value, of its own type. One item may stand for a list."""
        values = {}
        for key, value in given.items():
            if self.takes_list(key) and value is not None:
                items = [value_of(item, key, self.types[key]) for item in _listed(value)]
                values[key] = [each for item in items for each in _listed(item)]  # an item may be '[1, 2]'
            else:
                values[key] = value_of(value, key, self.types[key])
        return vars(parsed(self.parser, values))


def parsed(parser: ArgumentParser, values: dict[str, Any], where: str = "") -> Namespace:
    parser.parser_mode = parser_mode()
    try:
        return parser.parse_object(shielded(values))
    except ArgumentError as error:
        raise UsageError(where + condensed(str(error))) from error


def _listed(value: Any) -> list:
    return value if isinstance(value, list) else [value]
