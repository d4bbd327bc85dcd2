"""The error that the command line reports as a short message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """Something that the caller can put right. The message names the cause."""


class OutsideTraining(UserWarning):
    """A context or query lies far from what the model was trained on."""


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise UsageError(f"{name} must be positive, got {value}.")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, or nothing when none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
