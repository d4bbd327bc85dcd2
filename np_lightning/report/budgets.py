"""Rows sorted into tables, each of one test and one length of training."""

import math
from collections import defaultdict
from typing import NamedTuple

from np_lightning.records.grouping import tested_tasks
from np_lightning.records.packaged import configs_in
from np_lightning.report.labels import rollout_size
from np_lightning.report.rows import SHORT_TEST, SHORTENED, Row


class Group(NamedTuple):
    rows: list[Row]
    #: What sets it apart from the task's full protocol, for titles. Empty if nothing does.
    qualifier: str = ""


def by_budget(rows: list[Row], benchmark: str | None) -> list[Group]:
    """The nearest to the full protocol comes first.

    Runs whose length no other has share a table, which gives each one's length. So do all on a user's own task.
    """
    full_length = configs_in("tasks")[benchmark].settings["full_steps"] if benchmark else None
    alike = defaultdict(list)
    groups: dict[tuple, list[Row]] = defaultdict(list)
    for row in rows:
        alike[_test(row), bool(row.first.get("own_protocol")), row.steps].append(row)
    for (test, own_protocol, steps), each in alike.items():
        if benchmark and (len(each) > 1 or steps == full_length and not _shortened(each)):
            groups[test, own_protocol, "of one length", steps] += each
        else:
            groups[test, own_protocol, "of any length", bool(benchmark) and _shortened(each)] += each

    def distance(rows: list[Row]) -> tuple:
        own_length = rows[0].steps != full_length
        return bool(benchmark) and _shortened(rows), own_length, -len(rows) if benchmark else 0, -size_of(rows[0])

    found = [sorted(each, key=lambda row: row.order) for each in sorted(groups.values(), key=distance)]
    qualifiers = [_qualifier(each, full_length) for each in found]
    for index, each in enumerate(found):
        if qualifiers[index] in qualifiers[:index]:
            qualifiers[index] += f", tested on {_test(each[0])}"
    return [Group(*each) for each in zip(found, qualifiers, strict=True)]


def _shortened(rows: list[Row]) -> bool:
    return all(SHORTENED in row.marks for row in rows)


def size_of(row: Row) -> int:
    """Of its test or its rollout."""
    return tested_tasks(row.first) or math.prod(size for name, size in row.first["rollout"].items() if name != "seed")


def _test(row: Row) -> str:
    if "rollout" in row.first:
        return rollout_size(row.first["rollout"])
    return f"{int(next(iter(row.first['scores'].values()))['tasks']):,} tasks"


def _qualifier(rows: list[Row], full_length: int | None) -> str:
    lengths, words = {row.steps for row in rows}, []
    if full_length and _shortened(rows):
        words.append("shortened")
    elif full_length and all(SHORT_TEST in row.marks for row in rows):
        words.append("on a shortened test")
    if full_length and lengths != {full_length}:
        words.append(
            f"after {rows[0].steps:,} steps" if len(lengths) == 1 and rows[0].steps else "trained for other lengths"
        )
    if rows[0].first.get("own_protocol"):
        words.append("by another protocol")
    return "".join(f", {each}" for each in words)
