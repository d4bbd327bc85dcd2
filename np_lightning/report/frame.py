"""Result records as a tidy DataFrame."""

from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from np_lightning.records.identity import experiment_settings
from np_lightning.records.record import records_in
from np_lightning.report.preface import DECISIONS
from np_lightning.report.rows import Results, Row
from np_lightning.report.tasks import group_by_task

KEY_COLUMNS = ["kind", "task", "model", "label", "marks", "seed", "split"]
RUN_COLUMNS = ["steps", "parameters", "train_seconds", "run", "path"]


def tidy_frame(folder: str | Path) -> pd.DataFrame:
    results = Results(records_in(Path(folder).expanduser()))
    groups = [(task.title, results.rows("test", task)) for task in results.tasks]
    groups += [(task.title, results.rows("validate", task)) for task in group_by_task(results.of_kind("validate"), [])]
    groups += [(title, results.rows(kind)) for kind, title in DECISIONS.items()]
    found = [(title, row, record) for title, rows in groups for row in rows for record in row.records]
    settings = [_settings(record) for _, _, record in found]
    varying = sorted(key for key in set().union(*settings) if len({each[key] for each in settings if key in each}) > 1)
    lines = [
        {key: own[key] for key in varying if key in own} | line | {"task": title}
        for (title, row, record), own in zip(found, settings, strict=True)
        for line in _lines(row, record)
    ]
    scores = [key for line in lines for key in line if key not in KEY_COLUMNS + varying + RUN_COLUMNS]
    return pd.DataFrame(lines, columns=[*KEY_COLUMNS, *varying, *dict.fromkeys(scores), *RUN_COLUMNS])


def _settings(record: dict[str, Any]) -> dict[str, Hashable]:
    """By the names of their flags, and as values that pandas can group by."""
    return {key: _hashable(value) for key, value in experiment_settings(record).items()}


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return str(value)
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


def _lines(row: Row, record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    run = record["run"]
    # A label of its own, so that a mean by label never mixes a validation with a test.
    label = f"{row.label}, validated" if record["kind"] == "validate" else row.label
    facts = {"kind": record["kind"], "model": row.name, "label": label, "marks": row.marks}
    facts |= {key: run.get(key) for key in ("seed", "steps", "train_seconds")} | {"run": run.get("name")}
    facts |= {"parameters": record["model"]["parameters"], "path": str(getattr(record, "path", ""))}
    for split, found in (record.get("scores") or record["results"]).items():
        scores = {name: value for name, value in found.items() if isinstance(value, int | float)}
        scores |= {f"baseline_{name}": value for name, value in found.get("baselines", {}).items()}
        scores |= {"simple_regret": found["mean"][-1]} if record["kind"].startswith("bo") else {}
        yield scores | facts | {"split": split}
