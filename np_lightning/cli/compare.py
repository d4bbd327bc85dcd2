"""``np-lightning compare``"""

import math
from itertools import takewhile
from pathlib import Path

from np_lightning.cli.options import parse_options
from np_lightning.errors import UsageError
from np_lightning.records.comparison import Difference, difference
from np_lightning.records.record import Record, records_in
from np_lightning.records.task_scores import read_task_scores
from np_lightning.report.rows import MARKS, Results, Row


def compare(first: str, second: str) -> None:
    """Give the paired difference between two models' test scores, with a 95% interval.

    Args:
        first: A run's folder, a folder of its seeds, or a record. It can be given first, without --first.
        second: The same for the other model.
    """
    a, b = (_one_row(Path(name).expanduser()) for name in (first, second))
    both = Results([*a.records, *b.records])
    if len(both.tasks) > 1:
        raise UsageError(f"Scores on different tasks cannot be compared: {'; '.join(t.title for t in both.tasks)}.")
    if a.first["model"]["joint"] != b.first["model"]["joint"]:
        raise UsageError("One model scores a joint density and the other marginal ones, which cannot be compared.")
    (task,) = both.tasks
    print(f"Log-likelihood per target on {task.title}")
    for letter, name, row in (("A", first, a), ("B", second, b)):
        beside_other = next((each for each in both.rows("test", task) if row.first in each.records), row)
        seeds = f"{len(row.records)} seed" + "s" * (len(row.records) > 1)
        print(f"  {letter}: {f'{beside_other.label} {row.marks}'.strip()}, {seeds}, in {name}")
    found = {split: difference(a.records, b.records, split) for split in task.splits}
    print(f"  {'':<10}{'A - B':>9}   {'95% interval':<21}{'from tasks':>11}{'from seeds':>12}{'tasks':>9}")
    for split, each in found.items():
        interval = f"[{each.mean - each.half_width:+.3f}, {each.mean + each.half_width:+.3f}]"
        widths = ["unknown" if width is None else f"±{width:.3f}" for width in (each.by_tasks, each.by_seeds)]
        numbers = f"{each.mean:+9.3f}   {interval:<21}{widths[0]:>11}{widths[1]:>12}{each.tasks:>9,}"
        print(f"  {split:<10}{numbers}   {_verdict(each)}")
    print(_limit(found, len(a.records), len(b.records)))
    for mark in dict.fromkeys(a.marks + b.marks):
        print(f"{mark} {MARKS[mark]}.")


def _one_row(path: Path) -> Row:
    records = records_in(path)
    results = Results([record for record in records if record["kind"] == "test"])
    rows = [(task, row) for task in results.tasks for row in results.rows("test", task)]
    kept = [(task, row) for task, row in rows if any(map(read_task_scores, row.records))]
    if not rows:
        raise UsageError(f"{path} holds no test record. Has its run finished?")
    if len(kept) > 1:
        names = "; ".join(f"{row.label} on {task.title}" for task, row in kept[:4])
        raise UsageError(f"{path} holds {len(kept)} experiments, not the seeds of one: {names}. Name one's folder.")
    row = (kept or rows)[0][1]
    for record in row.records:
        if isinstance(record, Record) and record.path and not read_task_scores(record):
            folder = record.path.parent
            raise UsageError(
                f"The scores of each task are not beside {record.path}. This makes them:\n"
                f"  np-lightning test --ckpt_path {folder} --out {folder / 'test.json'}"
            )
    return row


def _verdict(found: Difference) -> str:
    if math.isinf(found.half_width):
        return "one batch cannot tell"
    return (
        "no clear difference" if abs(found.mean) <= found.half_width else f"{'B' if found.mean < 0 else 'A'} is better"
    )


def _limit(found: dict[str, Difference], *seeds: int) -> str:
    if max(seeds) == 1:
        return (
            "Seeds limit this claim. With one each, it holds for these two sets of weights, not for the methods: "
            "train more seeds, and compare their folders."
        )
    by_seeds = [split for split, each in found.items() if (each.by_seeds or 0) > (each.by_tasks or 0)]
    limit = f"Seeds, not tasks, limit this claim on {', '.join(by_seeds)}: train more seeds."
    assumed = " The model with one seed is taken to vary as much as the other." * (min(seeds) == 1)
    return (limit if by_seeds else "Tasks, not seeds, limit this claim: test on more batches.") + assumed


def run(command: str, args: list[str]) -> None:
    runs = list(takewhile(lambda arg: not arg.startswith("-"), args))
    if len(runs) > 2:
        raise UsageError(
            f"compare takes two runs, got {len(runs)}. For several seeds, name the folder that holds them."
        )
    named = [f"--{name}={path}" for name, path in zip(("first", "second"), runs, strict=False)]
    compare(**parse_options(command, compare, [*named, *args[len(runs) :]]))
