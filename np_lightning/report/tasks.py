"""Scored records sorted by task: only those of one task share a column."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from np_lightning.records.grouping import by_task
from np_lightning.records.identity import BENCHMARKS, task_arguments
from np_lightning.records.packaged import is_packaged
from np_lightning.report.labels import as_setting, qualified, varying

KERNEL_NAMES = {"rbf": "RBF", "matern52": "Matérn 5/2", "periodic": "Periodic"}
IMAGE_SPLITS = {f"celeba{size}": ["test"] for size in (32, 64, 128)}
IMAGE_SPLITS |= {name: ["seen", "unseen"] for name in ("emnist", "digits")}
BENCHMARK_SPLITS = {"gp": list(KERNEL_NAMES), "wheel": ["test"], **IMAGE_SPLITS}
BENCHMARK_SPLITS |= dict.fromkeys(("gp2d", "gp3d"), BENCHMARK_SPLITS["gp"])


@dataclass(eq=False)
class ScoredTask:
    identity: dict[str, Any]
    records: list[dict[str, Any]]
    title: str = ""
    slug: str = ""  # for the names of files

    @property
    def benchmark(self) -> str | None:
        """Its key, if it is a benchmark as packaged, on the official data or on a stand-in."""
        return self.identity["key"] if self.identity["key"] in BENCHMARKS and not self.identity["settings"] else None

    @property
    def splits(self) -> list[str]:
        return list(self.records[0]["scores"]) if self.records else BENCHMARK_SPLITS.get(self.identity["key"], ["test"])

    @property
    def description(self) -> str:
        """Empty for a benchmark."""
        settings = [as_setting(*each) for each in self.identity["settings"].items() if each[1] is not None]
        own_class = self.identity["class_path"].rpartition(".")[2]
        return f"The task: {own_class} with {', '.join(settings)}." if settings else ""

    def title_with(self, split: str) -> str:
        return self.title if split == "test" else f"{self.title}, {KERNEL_NAMES.get(split, split)}"

    def has_failure(self, failure: dict[str, Any]) -> bool:
        if failure["task"] in BENCHMARKS:
            return failure["task"] == self.benchmark
        own_class = self.identity["class_path"].rpartition(".")[2]
        return not self.benchmark and failure.get("data", failure["task"]).rpartition(".")[2] == own_class


def group_by_task(scored: list[dict[str, Any]], failures: list[dict[str, Any]]) -> list[ScoredTask]:
    tasks = []
    for records in by_task(scored):
        latest = max(records, key=lambda record: record["written"])
        tasks.append(ScoredTask(latest["identity"]["task"] | {"arguments": task_arguments(latest)}, records))
    for failure in failures:  # a task on which nothing has succeeded yet
        if not any(task.has_failure(failure) for task in tasks):
            name = failure["task"]
            identity = {"class_path": failure.get("data", name), "key": name, "name": name}
            tasks.append(ScoredTask(identity | {"settings": {}, "arguments": {}}, []))
    _name(tasks)
    return sorted(tasks, key=lambda task: (not task.benchmark, task.title))


def _name(tasks: list[ScoredTask]) -> None:
    """A benchmark's title has all that differs from it. Any other has what tells it from its namesakes."""
    names = {task: BENCHMARKS.get(task.identity["key"]) or task.identity["name"] for task in tasks}
    for task, name in names.items():
        namesakes = [other.identity for other in tasks if names[other] == name]
        settings = task.identity["settings"]
        shown = settings if task.identity["key"] in BENCHMARKS else varying([each["settings"] for each in namesakes])
        parts = [as_setting(key, value) for key, value in settings.items() if key in shown]
        alike = [each for each in namesakes if each["settings"] == settings]
        if len({each["name"] for each in alike}) > 1:
            name = task.identity["name"]
        elif len({each["class_path"] for each in alike}) > 1 and not is_packaged(task.identity["class_path"]):
            parts.append(task.identity["class_path"])
        else:  # the packaged task itself has changed between them
            moved = varying([each["arguments"] for each in alike])
            parts += [as_setting(key, value) for key, value in task.identity["arguments"].items() if key in moved]
        task.title = qualified(name, parts)

    repeated = Counter(task.title for task in tasks)
    slugs: Counter[str] = Counter()
    for task in tasks:
        if repeated[task.title] > 1:
            task.title += f", data {task.identity.get('digest') or 'of an earlier version'}"
        slug = "_".join(re.findall(r"[a-z0-9]+", task.title.lower()))[:60] or "unnamed"
        slugs[slug] += 1
        task.slug = f"{slug}-{slugs[slug]}" if slugs[slug] > 1 else slug
