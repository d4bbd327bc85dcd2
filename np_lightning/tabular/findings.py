"""What is found in each task as the model reads it, summed up over all tasks."""

from collections import Counter, defaultdict

from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.tasks import Task

SEASONALITY, SPECIAL_DAYS, SHIFTS, SLANT = "seasonality", "special days", "level shifts", "anisotropy"
#: By topic: what is said of an output, and how to override it.
WORDS = {
    SEASONALITY: ("is seasonal", "--period gives the seasons, or none."),
    SPECIAL_DAYS: ("has special days", "--period none ignores them."),
    SHIFTS: ("shifts to a new level", "--period none leaves that to the model."),
    SLANT: ("varies least along a slant", "Other names for the coordinates keep them as they are."),
}

#: In words, by topic, output and task.
Findings = dict[tuple[str, str, Task], str]


def as_assumptions(findings: Findings, tasks: int) -> list[Assumption]:
    kinds: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for (topic, name, _), words in findings.items():
        kinds[topic, name][words] += 1
    assumptions = []
    for (topic, name), counts in kinds.items():
        extent = f" in {counts.total():,} of {tasks:,} tasks, such as" if tasks > 1 else ""
        finding = f"'{name}' {WORDS[topic][0]}{extent}: {counts.most_common(1)[0][0]}."
        assumptions.append(Assumption(topic, finding, WORDS[topic][1]))
    return assumptions
