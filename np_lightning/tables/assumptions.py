"""What is believed of a table, in words that its owner can check."""

from collections.abc import Iterable
from typing import NamedTuple

#: An inference is made only if chance would give its evidence less often than this.
SIGNIFICANCE = 0.01


class Assumption(NamedTuple):
    topic: str
    finding: str  # a sentence, with the evidence
    override: str = ""  # a sentence that names the option. What the user has stated needs none

    @property
    def stated(self) -> bool:
        return not self.override


def as_lines(assumptions: Iterable[Assumption]) -> list[str]:
    """Of those that were inferred."""
    return [f"Assumed: {each.finding} {each.override}" for each in assumptions if not each.stated]


def as_plain_values(assumptions: Iterable[Assumption]) -> list[dict[str, str | bool]]:
    """For a DataFrame's ``attrs``, which pandas saves as JSON."""
    return [each._asdict() | {"stated": each.stated} for each in assumptions]
