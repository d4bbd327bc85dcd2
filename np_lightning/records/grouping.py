"""Which records were scored on one task, and which are seeds of one experiment."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from np_lightning.records.fingerprint import same_function
from np_lightning.records.identity import BENCHMARKS, experiment_settings, task_arguments
from np_lightning.records.user_code import edited_classes

Records = list[dict[str, Any]]


def task_key(record: dict[str, Any]) -> str:
    """All of a task's identity but its digest. A benchmark's name follows from the rest."""
    task = record["identity"]["task"]
    name = None if task["key"] in BENCHMARKS else task["name"]
    return _text([task["class_path"], name, task_arguments(record), task["data"]])


def by_task(records: Records) -> list[Records]:
    groups = defaultdict(list)
    for record in sorted(records, key=task_key):
        groups[task_key(record), record["identity"]["task"]["digest"]].append(record)
    return list(groups.values())


def by_experiment(records: Records) -> list[Records]:
    """Each group has one record for each seed, in their order. Of a run's records, the latest counts."""
    alike: dict[str, list[dict[int, dict[str, Any]]]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record["written"]):
        groups, seed = alike[_experiment_key(record)], record["run"].get("seed") or 0
        group = next((group for group in groups if _may_join(record, group.get(seed), group.values())), {})
        if not group:
            groups.append(group)
        group[seed] = record
    return [[group[seed] for seed in sorted(group)] for groups in alike.values() for group in groups]


def tested_tasks(record: dict[str, Any]) -> int:
    return int(sum(scores["tasks"] for scores in record.get("scores", {}).values()))


def _experiment_key(record: dict[str, Any]) -> str:
    model, run = record["identity"]["model"], record["run"]
    trained = [model["class_path"], experiment_settings(record), run.get("steps"), run.get("callbacks", [])]
    if model["trained"] is None:  # only its name and its label's words say that it was trained as another was
        trained += [run.get("name"), model["training"]]
    tested = [record.get(key) for key in ("rollout", "repeats", "context_sizes", "precision")]
    return _text([trained, tested, tested_tasks(record), record.get("source", {}).get("official")])


def _text(facts: list[Any]) -> str:
    """The same for 1 and 1.0, and in any order of keys."""
    return json.dumps(json.loads(json.dumps(facts, default=str), parse_int=float), sort_keys=True)


def _may_join(record: dict[str, Any], same_seed: dict[str, Any] | None, group: Iterable[dict[str, Any]]) -> bool:
    """A run under another name does not take its seed's place, and a change of the code starts a new group."""
    if same_seed and same_seed["run"].get("name") != record["run"].get("name"):
        return False
    return all(
        same_function(each["model"].get("fingerprint"), record["model"].get("fingerprint"))
        and not edited_classes(each["run"].get("code"), record["run"].get("code"))
        for each in group
    )
