"""The difference between two runs, or two folders of seeds, as text."""

import math
import shlex
from pathlib import Path
from typing import Any

from np_lightning.errors import UsageError, counted
from np_lightning.records.comparison import Difference, difference
from np_lightning.records.grouping import tested_tasks
from np_lightning.records.record import records_in
from np_lightning.records.task_scores import read_task_scores
from np_lightning.report.rows import Results, Row, meanings
from np_lightning.report.scores import tested_on


def comparison(first: str, second: str) -> str:
    a, b = (_one_row(Path(name).expanduser()) for name in (first, second))
    both = Results([*a.records, *b.records])
    if len(both.tasks) > 1:
        raise UsageError(f"Scores on different tasks cannot be compared: {'; '.join(t.title for t in both.tasks)}.")
    if a.joint != b.joint:
        raise UsageError("One model scores a joint density and the other marginal ones, which cannot be compared.")
    if a.is_density != b.is_density:
        raise UsageError(
            "One model scores a density and the other probabilities, which cannot be compared. "
            "`np-lightning diagnose` gives each a CRPS, which can."
        )
    (task,) = both.tasks
    lines = [f"Log-likelihood per target on {task.title}"]
    for letter, name, row in (("A", first, a), ("B", second, b)):
        label = next((each for each in both.rows("test", task) if row.first in each.records), row).label
        lines.append(f"  {letter}: {f'{label} {row.marks}'.strip()}, {counted(len(row.records), 'seeds')}, in {name}")
    found = {split: difference(a.records, b.records, split) for split in task.splits}
    lines.append(f"  {'':<10}{'A - B':>9}   {'95% interval':<21}{'from tasks':>11}{'from seeds':>12}")
    for split, each in found.items():
        interval = f"[{each.mean - each.half_width:+.3f}, {each.mean + each.half_width:+.3f}]"
        widths = ["unknown" if width is None else f"±{width:.3f}" for width in (each.by_tasks, each.by_seeds)]
        numbers = f"{each.mean:+9.3f}   {interval:<21}{widths[0]:>11}{widths[1]:>12}"
        lines.append(f"  {split:<10}{numbers}   {_verdict(each)}")
    shortest = min([*a.records, *b.records], key=tested_tasks)
    lines.append(tested_on(shortest))
    lines.append(_limit(found, _more_tasks(shortest), len(a.records), len(b.records)))
    return "\n".join(lines + [f"{mark}." for mark in meanings(a.marks + b.marks)])


def _one_row(path: Path) -> Row:
    results = Results([record for record in records_in(path) if record["kind"] == "test"])
    rows = [(task, row) for task in results.tasks for row in results.rows("test", task)]
    kept = [(task, row) for task, row in rows if any(map(read_task_scores, row.records))]
    if not rows:
        raise UsageError(f"{path} holds no test record. Has its run finished?")
    if len(kept) > 1:
        names = "; ".join(f"{row.label} on {task.title}" for task, row in kept[:4])
        raise UsageError(f"{path} holds {len(kept)} experiments, not the seeds of one: {names}. Name one's folder.")
    _, row = (kept or rows)[0]
    for record in row.records:
        if not read_task_scores(record):
            file = record.path  # type: ignore[attr-defined]
            command = ["np-lightning", "test", "--ckpt_path", str(file.parent), "--out", str(file.parent / "test.json")]
            raise UsageError(
                f"The scores of each task, and which of them are independent, are not beside {file}. This makes them:\n"
                f"  {shlex.join(command)}"
            )
    return row


def _verdict(found: Difference) -> str:
    if math.isinf(found.half_width):
        return "the test is too small to tell"
    if abs(found.mean) <= found.half_width:
        return "no clear difference"
    return "B is better" if found.mean < 0 else "A is better"


def _more_tasks(record: dict[str, Any]) -> str:
    name = next((each["origin_name"] for each in record.get("intervals", {}).values()), "tasks")
    return "test on more batches" if name == "tasks" or record["shortened_test"] else f"test on more {name}"


def _limit(found: dict[str, Difference], more_tasks: str, *seeds: int) -> str:
    if max(seeds) == 1:
        return (
            "Seeds limit this claim. With one each, it holds for these two sets of weights, not for the methods: "
            "train more seeds, and compare their folders."
        )
    limit = f"Tasks, not seeds, limit this claim: {more_tasks}."
    if by_seeds := [split for split, each in found.items() if (each.by_seeds or 0) > (each.by_tasks or 0)]:
        limit = f"Seeds, not tasks, limit this claim on {', '.join(by_seeds)}: train more seeds."
    return f"{limit} The model with one seed is taken to vary as much as the other." if min(seeds) == 1 else limit
