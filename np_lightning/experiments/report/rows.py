"""Records sorted into rows: the seeds of one model, trained and evaluated in one way."""

import json
from collections import defaultdict
from typing import Any, NamedTuple

from np_lightning.experiments.scoring import is_shortened
from np_lightning.models import MODELS
from np_lightning.plots import literal

NAMES = [cls.display_name or cls.__name__ for cls in MODELS]
SHORTENED, STAND_IN, OWN_PROTOCOL = "†", "‡", "§"
MARKS = {
    SHORTENED: "shortened training or evaluation",
    STAND_IN: "stand-in data, not the benchmark's official form",
    OWN_PROTOCOL: "unpulled arms are NaN, where the paper has noise",
}
NO_REPEATS = ", no repeats"
#: Settings that differ among the seeds of one row.
PER_SEED = ("seed_everything", "compile")


class Row(NamedTuple):
    label: str
    records: list[dict[str, Any]]  # one for each seed

    @property
    def first(self) -> dict[str, Any]:
        return self.records[0]

    @property
    def family(self) -> str:
        return family_of(self.label)

    @property
    def latents(self) -> int | None:
        return self.first["model"]["init_args"].get("num_latents")

    @property
    def marks(self) -> str:
        shortened = any(is_shortened(record["run"]) or record["shortened_test"] for record in self.records)
        stand_in = not self.first.get("source", {"official": True})["official"]
        return SHORTENED * shortened + STAND_IN * stand_in + OWN_PROTOCOL * self.first.get("own_protocol", False)

    @property
    def marked_label(self) -> str:
        """For figures."""
        return literal(f"{self.label} {self.marks}".strip())


class Results:
    def __init__(self, records: list[dict[str, Any]]) -> None:
        self.records = records

    def rows(self, kind: str, task: str | None = None) -> list[Row]:
        """In the paper's order. Runs of one model that differ in more than their seed get a row each."""
        groups: dict[str, dict[str, dict[Any, dict]]] = defaultdict(lambda: defaultdict(dict))
        for record in sorted(self.records, key=lambda record: record["written"]):  # the latest of a seed counts
            if record["kind"] == kind and task in (None, record.get("source", {}).get("task")):
                label = record["model"]["label"] + ("" if record.get("repeats", True) else NO_REPEATS)
                groups[label][_experiment(record)][record["run"].get("seed") or 0] = record
        rows = []
        for label, experiments in groups.items():
            seeds = [[by_seed[seed] for seed in sorted(by_seed)] for by_seed in experiments.values()]
            rows += [Row(label + suffix, each) for suffix, each in zip(_suffixes(seeds), seeds, strict=True)]
        return sorted(rows, key=lambda row: order_of(row.label))

    def tasks(self) -> list[str]:
        scored = {record["source"]["task"] for record in self.records if record["kind"] == "test"}
        return sorted(scored | {record["task"] for record in self.records if record["kind"] == "failure"})

    def failures(self, kind: str, task: str | None = None) -> dict[str, str]:
        """Reasons by label."""
        failed = [record for record in self.records if record["kind"] == "failure" and record["failed"] == kind]
        return {record["label"]: record["reason"] for record in failed if task in (None, record["task"])}


def family_of(label: str) -> str:
    return label.partition(" ")[0]


def latents_of(label: str) -> int:
    inside = label.partition("(")[2].partition(")")[0]
    return int(inside) if inside.isdigit() else 0


def order_of(label: str) -> tuple[int, str, int, str]:
    family = family_of(label)
    return NAMES.index(family) if family in NAMES else len(NAMES), family, latents_of(label), label


def _experiment(record: dict[str, Any]) -> str:
    settings = {key: value for key, value in record.get("settings", {}).items() if key not in PER_SEED}
    facts = [record["run"].get("name"), record["run"].get("steps"), record["model"]["init_args"], settings]
    return json.dumps([*facts, record.get("source"), record.get("rollout"), record["shortened_test"]], sort_keys=True)


def _suffixes(experiments: list[list[dict[str, Any]]]) -> list[str]:
    if len(experiments) == 1:
        return [""]
    runs = [records[0]["run"] for records in experiments]
    names = [
        f"{run.get('name', 'unnamed')}" + (f", {run['steps']:,} steps" if run.get("steps") else "") for run in runs
    ]
    return [f" [{name}{f', variant {index + 1}' if names.count(name) > 1 else ''}]" for index, name in enumerate(names)]
