"""Records sorted into rows: the seeds of one model, trained and evaluated in one way."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from np_lightning.plots import literal
from np_lightning.records.fingerprint import same_function
from np_lightning.records.identity import NAMES
from np_lightning.records.migration import upgraded
from np_lightning.records.record import Record, is_shortened
from np_lightning.report.labels import differences, varying
from np_lightning.report.tasks import Task, group_by_task

SHORTENED, STAND_IN, OWN_PROTOCOL, OUTSIDE = "†", "‡", "§", "¶"
MARKS = {
    SHORTENED: "shortened training or evaluation",
    STAND_IN: "stand-in data, not the benchmark's official form",
    OWN_PROTOCOL: "unpulled arms are NaN, where the paper has noise",
    OUTSIDE: "trained by a routine that is not in the project",
}
NO_REPEATS = ", no repeats"


class Row(NamedTuple):
    name: str  # the model's, with its number of latents
    records: list[dict[str, Any]]  # one for each seed
    differences: dict[str, str]  # in words, by setting
    marks: str = ""

    @property
    def label(self) -> str:
        words = f" [{', '.join(self.differences.values())}]" * bool(self.differences)
        return self.name + ("" if self.first.get("repeats", True) else NO_REPEATS) + words

    @property
    def first(self) -> dict[str, Any]:
        return self.records[0]

    @property
    def model(self) -> dict[str, Any]:
        """Its identity."""
        return self.first["identity"]["model"]

    @property
    def family(self) -> str:
        return family_of(self.name)

    @property
    def latents(self) -> int | None:
        return self.first["model"]["init_args"].get("num_latents")

    @property
    def published_name(self) -> str | None:
        """Only our own class, at the paper's size, stands beside a published score."""
        resized = any(key.startswith("model.") for key in self.differences)
        return self.name if self.model["packaged"] and not resized else None

    @property
    def follows_the_paper(self) -> bool:
        """In its model, size, recipe, length, data and test."""
        as_packaged = self.model["packaged"] and set(self.model["settings"]) <= {"num_latents"}
        run = self.first["run"]
        as_long = run.get("full_steps") in (None, run.get("steps"))
        as_trained = self.model["training"] == {} or self.on_the_authors_wheel
        return as_packaged and as_trained and as_long and not self.marks

    @property
    def on_the_authors_wheel(self) -> bool:
        """Trained as the published wheel models were, with nothing else changed."""
        recipe = self.model["recipe"]
        if not recipe or recipe["name"] != "authors_wheel" or recipe["exception"]:
            return False
        return set(self.model["training"]) <= set(recipe["covers"])

    @property
    def marked_label(self) -> str:
        """For figures."""
        return literal(f"{self.label} {self.marks}".strip())


class Results:
    def __init__(self, records: Sequence[dict[str, Any]]) -> None:
        self.records = _with_identities(records)
        self.tasks = group_by_task(self.of_kind("test"), self._failures("test"))
        self.diagnosed = group_by_task(self.of_kind("diagnose"), [])
        self._rows: dict[tuple[str, Task | None], list[Row]] = {}

    def of_kind(self, kind: str) -> list[dict[str, Any]]:
        return [record for record in self.records if record["kind"] == kind]

    def benchmarks(self, *keys: str) -> list[Task]:
        return [task for key in keys for task in self.tasks if task.benchmark == key]

    def rows(self, kind: str, task: Task | None = None) -> list[Row]:
        """In the paper's order. Tests and diagnoses are asked for by their task."""
        if (kind, task) not in self._rows:
            self._rows[kind, task] = _make_rows(task.records if task else self.of_kind(kind), task)
        return self._rows[kind, task]

    def failures(self, kind: str, task: Task | None = None) -> dict[str, str]:
        """Reasons by label."""
        return {each["label"]: each["reason"] for each in self._failures(kind) if not task or task.has_failure(each)}

    def _failures(self, kind: str) -> list[dict[str, Any]]:
        return [record for record in self.of_kind("failure") if record["failed"] == kind]


def meanings(marks: str) -> list[str]:
    return [f"{mark} {meaning}" for mark, meaning in MARKS.items() if mark in marks]


def family_of(label: str) -> str:
    return label.partition(" ")[0].removesuffix(",")


def latents_of(label: str) -> int:
    inside = label.partition("(")[2].partition(")")[0]
    return int(inside) if inside.isdigit() else 0


def order_of(label: str) -> tuple[int, str, int, str]:
    family = family_of(label)
    return NAMES.index(family) if family in NAMES else len(NAMES), family, latents_of(label), label


def tested_tasks(record: dict[str, Any]) -> int:
    return int(sum(scores["tasks"] for scores in record.get("scores", {}).values()))


def _with_identities(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A checkpoint of an earlier version does not say how it was trained. Its run's own record does, if it is here."""

    def run_of(record: dict[str, Any]) -> tuple:
        return tuple(record.get("run", {}).get(fact) for fact in ("name", "seed", "train_seconds"))

    settings = {run_of(record): record["settings"] for record in records if "settings" in record}
    completed: list[dict[str, Any]] = []
    for record in records:
        own, training = record.get("identity"), settings.get(run_of(record))
        if own is None or (own["model"]["training"] is None and training):
            found = upgraded(record, training)
            if own:
                found["identity"]["task"] = own["task"]
            record = Record(found, getattr(record, "path", None))
        completed.append(record)
    return completed


def _make_rows(records: list[dict[str, Any]], task: Task | None) -> list[Row]:
    groups = _seeds_together(records)
    identities = [group[0]["identity"]["model"] for group in groups]
    most_tasks = max(map(tested_tasks, records), default=0)
    short_lengths = [group[0]["run"]["steps"] for group in groups if is_shortened(group[0]["run"])]
    by_label = defaultdict(list)
    for group, identity in zip(groups, identities, strict=True):
        first, run = group[0], group[0]["run"]
        latents = first["model"]["init_args"].get("num_latents")
        words = differences(identity, identities)
        unusually_short = is_shortened(run) and 2 * short_lengths.count(run["steps"]) <= len(short_lengths)
        if unusually_short or run.get("steps", 0) > (run.get("full_steps") or math.inf):
            words["steps"] = f"{run['steps']:,} steps"
        shortened = identity["shortened"] or is_shortened(run) or first["shortened_test"]
        marks = {
            SHORTENED: shortened or tested_tasks(first) < most_tasks and task and not task.benchmark,
            STAND_IN: task and task.benchmark and not first["source"]["official"],
            OWN_PROTOCOL: first.get("own_protocol"),
            OUTSIDE: any("trained_outside" in record["run"] for record in group),
        }
        name = identity["name"] + f" ({latents})" * (latents is not None)
        row = Row(name, group, words, "".join(mark for mark, applies in marks.items() if applies))
        by_label[row.label].append(row)
    return sorted((row for rows in by_label.values() for row in _told_apart(rows)), key=lambda row: order_of(row.label))


def _seeds_together(records: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """The latest record of a run counts. A run under another name does not take its seed's place."""
    alike: dict[str, list[dict[int, dict[str, Any]]]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record["written"]):
        model, run = record["identity"]["model"], record["run"]
        facts = [model[key] for key in ("class_path", "settings", "training")] + [
            run.get("steps"),
            tested_tasks(record),
        ]
        facts += [record.get(key) for key in ("rollout", "repeats", "context_sizes", "precision")]
        facts += [record["source"]["official"]] if "source" in record else []
        facts += [run.get("name")] if model["training"] is None else []
        groups, seed = alike[json.dumps(facts, sort_keys=True)], run.get("seed") or 0
        for group in groups:
            functions = (each["model"].get("fingerprint") for each in group.values())
            if group.get(seed, record)["run"].get("name") == run.get("name") and all(
                same_function(function, record["model"].get("fingerprint")) for function in functions
            ):
                group[seed] = record
                break
        else:
            groups.append({seed: record})
    return [[group[seed] for seed in sorted(group)] for groups in alike.values() for group in groups]


def _told_apart(rows: list[Row]) -> list[Row]:
    """Rows of one label gain the first facts that are enough to tell them apart."""

    def facts(row: Row) -> dict[str, str]:
        run, sizes = row.first["run"], row.first.get("rollout", {})
        return {
            "class": row.model["class_path"],
            "steps": f"{run.get('steps') or 0:,} steps",
            "test": f"{tested_tasks(row.first):,} test tasks",
            "rollout": ", ".join(f"{name}={size}" for name, size in sizes.items()),
            "test precision": f"tested in {row.first.get('precision')}",
            "run": str(run.get("name", "unnamed")),
        }

    for key in varying([facts(row) for row in rows]):
        if len({row.label for row in rows}) < len(rows):
            rows = [row._replace(differences=row.differences | {key: facts(row)[key]}) for row in rows]
    if len({row.label for row in rows}) == len(rows):
        return rows
    return [row._replace(differences=row.differences | {"": f"version {i}"}) for i, row in enumerate(rows, start=1)]
