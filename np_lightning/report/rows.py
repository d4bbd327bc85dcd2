"""Records sorted into rows: the seeds of one model, trained and evaluated in one way."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from np_lightning.errors import counted
from np_lightning.migrations.records import completed
from np_lightning.records.grouping import by_experiment, tested_tasks
from np_lightning.records.identity import NAMES, experiment_settings, family_of, shortcuts
from np_lightning.records.record import is_shortened
from np_lightning.records.user_code import callbacks_in_words
from np_lightning.report.labels import as_setting, differences, qualified, varying
from np_lightning.report.tasks import ScoredTask, group_by_task
from np_lightning.storage.figures import literal

SHORTENED, SHORT_TEST, ALTERED, STAND_IN, OWN_PROTOCOL, RICHER_HEAD, IGNORES_CONTEXT = "†", "¶", "*", "‡", "§", "◇", "∅"
MARKS = {
    SHORTENED: "shortened training",
    SHORT_TEST: "shortened test",
    ALTERED: "another recipe, batch or size than the paper's",
    STAND_IN: "stand-in data, not the benchmark's official form",
    OWN_PROTOCOL: "unpulled arms are NaN, where the paper has noise",
    RICHER_HEAD: "scored as a mixture or by another head, and not as one Gaussian",
    IGNORES_CONTEXT: "at least one seed ended no better than a prediction that ignores the context",
}
MIN_TRAINING_STEPS = 1000
MIN_ROLLOUT_STEPS = {"bandit": 500, "bo": 50, "bo2d": 50, "bo3d": 50}


class Row(NamedTuple):
    family: str  # its class's name
    records: list[dict[str, Any]]  # one for each seed
    differences: dict[str, str]  # in words, by setting
    marks: str = ""
    latents: int | None = None

    @property
    def name(self) -> str:
        return self.family if self.latents is None else f"{self.family} ({self.latents})"

    @property
    def label(self) -> str:
        return qualified(self.name if self.repeats else f"{self.name}, no repeats", self.differences.values())

    @property
    def first(self) -> dict[str, Any]:
        return self.records[0]

    @property
    def model(self) -> dict[str, Any]:
        """Its identity, in the words of the latest record."""
        return _latest_identity(self.records)

    @property
    def steps(self) -> int | None:
        return self.first["run"].get("steps")

    @property
    def budget(self) -> str:
        """How long it trained, as far as that is known."""
        if not self.steps:
            return ""
        trained = self.model["trained"] or {}
        tasks = trained.get("data.batch_size", 0) * trained.get("trainer.accumulate_grad_batches", 1)
        return f"{counted(self.steps, 'steps')} of {counted(tasks, 'tasks')}" if tasks else counted(self.steps, "steps")

    @property
    def barely_ran(self) -> bool:
        if self.failed:
            return False
        untrained = is_shortened(self.first["run"]) and self.first["run"]["steps"] < MIN_TRAINING_STEPS
        fewest = MIN_ROLLOUT_STEPS.get(self.first["kind"])
        return untrained or (fewest is not None and self.first["rollout"]["steps"] < fewest)

    @property
    def is_density(self) -> bool:
        """False where it scores the probabilities of counts, classes or exact zeros."""
        return self.first.get("is_density", True)

    @property
    def joint(self) -> bool:
        return self.first["model"]["joint"]

    @property
    def repeats(self) -> bool:
        """Whether its searches may evaluate a point twice."""
        return self.first.get("repeats", True)

    @property
    def failed(self) -> bool:
        return self.first["kind"] == "failure"

    @property
    def order(self) -> tuple[int, str, int, str]:
        """The paper's, and then a user's models."""
        place = NAMES.index(self.family) if self.family in NAMES else len(NAMES)
        return place, self.family, self.latents or 0, self.label

    @property
    def published_name(self) -> str | None:
        """Only our own class, at the paper's size, stands beside a published score."""
        resized = any(key.startswith("model.") for key in self.differences)
        return self.name if (self.failed or self.model["packaged"]) and not resized else None

    @property
    def marked_label(self) -> str:
        """For figures."""
        return literal(f"{self.label} {self.marks}".strip())


class Results:
    def __init__(self, records: Sequence[dict[str, Any]]) -> None:
        self.records = completed(records)
        self.tasks = group_by_task(self.of_kind("test"), self._failures("test"))
        self.diagnosed = group_by_task(self.of_kind("diagnose"), [])
        self._rows: dict[tuple[str, ScoredTask | None], list[Row]] = {}

    def of_kind(self, kind: str) -> list[dict[str, Any]]:
        return [record for record in self.records if record["kind"] == kind]

    def benchmarks(self, *keys: str) -> list[ScoredTask]:
        return [task for key in keys for task in self.tasks if task.benchmark == key]

    def rows(self, kind: str, task: ScoredTask | None = None) -> list[Row]:
        """In the paper's order. Tests and diagnoses are asked for by their task."""
        if (kind, task) not in self._rows:
            self._rows[kind, task] = _make_rows(task.records if task else self.of_kind(kind), task)
        return self._rows[kind, task]

    def failures(self, kind: str, task: ScoredTask | None = None) -> list[Row]:
        """A row for each model that a job has failed for."""
        found = [each for each in self._failures(kind) if not task or task.has_failure(each)]
        rows = [Row(family_of(each["model"]), [each], {}, "", _latents(each)) for each in found]
        return sorted({row.label: row for row in rows}.values(), key=lambda row: row.order)

    def _failures(self, kind: str) -> list[dict[str, Any]]:
        return [record for record in self.of_kind("failure") if record["failed"] == kind]


def meanings(marks: str) -> list[str]:
    return [f"{mark} {meaning}" for mark, meaning in MARKS.items() if mark in marks]


def has_a_richer_head(record: dict[str, Any]) -> bool:
    """Than one Gaussian, as which it can also be scored."""
    arguments = record["model"]["init_args"]
    if likelihood := arguments.get("likelihood"):
        return record.get("is_density", True) and not record["model"]["joint"] and likelihood != "gaussian"
    return arguments.get("num_components", 1) > 1


def _latest_identity(seeds: list[dict[str, Any]]) -> dict[str, Any]:
    return max(seeds, key=lambda record: record["written"])["identity"]["model"]


def _latents(record: dict[str, Any]) -> int | None:
    return record["model"]["init_args"].get("num_latents")


def _make_rows(records: list[dict[str, Any]], task: ScoredTask | None) -> list[Row]:
    groups = by_experiment(records)
    identities = list(map(_latest_identity, groups))
    most_tasks = max(map(tested_tasks, records), default=0)
    short_lengths = [group[0]["run"]["steps"] for group in groups if is_shortened(group[0]["run"])]
    by_label = defaultdict(list)
    for group, identity in zip(groups, identities, strict=True):
        run, words = group[0]["run"], differences(identity, identities)
        unusually_short = is_shortened(run) and 2 * short_lengths.count(run["steps"]) <= len(short_lengths)
        if unusually_short or run.get("steps", 0) > (run.get("full_steps") or math.inf):
            words["steps"] = f"{run['steps']:,} steps"
        if run.get("callbacks"):
            words["callbacks"] = f"with {' and '.join(each['name'] for each in run['callbacks'])}"
        row = Row(identity["name"], group, words, _marks(group, task, most_tasks), _latents(group[0]))
        by_label[row.label].append(row)
    return sorted((row for rows in by_label.values() for row in _told_apart(rows)), key=lambda row: row.order)


def _marks(seeds: list[dict[str, Any]], task: ScoredTask | None, most_tasks: int) -> str:
    first = seeds[0]
    short_training, short_test = shortcuts(first)
    tested_on_fewer = task and not task.benchmark and tested_tasks(first) < most_tasks
    marks = {
        SHORTENED: short_training,
        SHORT_TEST: short_test or tested_on_fewer,
        STAND_IN: task and task.benchmark and not first["source"]["official"],
        OWN_PROTOCOL: first.get("own_protocol"),
        RICHER_HEAD: first["kind"] == "diagnose" and has_a_richer_head(first),  # a test has both scores
        IGNORES_CONTEXT: any(record.get("context_check", {}).get("no_better") for record in seeds),
    }
    return "".join(mark for mark, applies in marks.items() if applies)


def _told_apart(rows: list[Row]) -> list[Row]:
    """Rows of one label gain the first facts that are enough to tell them apart."""

    def facts(row: Row) -> dict[str, str]:
        run, sizes = row.first["run"], row.first.get("rollout", {})
        return {
            "class": row.model["class_path"],
            **{key: as_setting(key, value) for key, value in experiment_settings(row.first).items()},
            "steps": f"{run.get('steps') or 0:,} steps",
            "callbacks": callbacks_in_words(run.get("callbacks", [])),
            "test": f"{tested_tasks(row.first):,} test tasks",
            "rollout": ", ".join(f"{name}={size}" for name, size in sizes.items()),
            "test precision": f"tested in {row.first.get('precision')}",
            "run": str(run.get("name", "unnamed")),
        }

    known = [facts(row) for row in rows]
    for key in varying(known):
        if all(key in each for each in known) and len({row.label for row in rows}) < len(rows):
            pairs = zip(rows, known, strict=True)
            rows = [row._replace(differences=row.differences | {key: own[key]}) for row, own in pairs]
    if len({row.label for row in rows}) == len(rows):
        return rows
    return [row._replace(differences=row.differences | {"": f"version {i}"}) for i, row in enumerate(rows, start=1)]
