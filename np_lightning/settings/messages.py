"""Short explanations of settings that the parser has refused."""

from typing import Any

from jsonargparse import ArgumentParser

from np_lightning.errors import UsageError, suggestion
from np_lightning.settings.classes import BASES, check_keys, class_named, require_class
from np_lightning.settings.schema import flatten

PARSER_BOILERPLATE = (
    "Problem with given class",
    "Errors:",
    "Given value type",
    "Subtypes:",
    "Does not validate",
    "Expected a <class 'None",
)


def explain_refusal(message: str, parser: ArgumentParser, settings: dict[str, Any], args: list[str]) -> UsageError:
    """Name the mistyped class or key and its nearest match, or else shorten the parser's own message."""
    known = {option[2:] for action in parser._actions for option in action.option_strings if option.startswith("--")}
    keys = list(flatten({key: value for key, value in settings.items() if key not in BASES}))
    keys += [arg[2:].partition("=")[0] for arg in args if arg.startswith("--")]
    for key in keys:
        if not any(f"{key}.".startswith(f"{option}.") for option in known - {"trainer", "recipe"}):
            return UsageError(f"There is no setting '{key}'.{suggestion(key, known | {'include'})}")

    for section in known & set(BASES):
        try:
            require_class(settings, section)
            given = settings[section]
            check_keys(section, class_named(str(given["class_path"]), section), given.get("init_args") or {})
        except UsageError as mistake:
            return mistake
    return UsageError(condensed(message))


def condensed(message: str) -> str:
    """jsonargparse lists every type that a value failed to be."""
    lines = [line.strip(" -") for line in message.splitlines() if line.strip()]
    telling = [line for line in lines if not line.startswith(PARSER_BOILERPLATE)]
    return " ".join(list(dict.fromkeys(telling))[:5])[:500]
