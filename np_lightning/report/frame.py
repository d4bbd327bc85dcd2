"""Result records as a tidy DataFrame."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from np_lightning.records.record import records_in
from np_lightning.report.preface import DECISIONS
from np_lightning.report.rows import Results, Row

FIRST_COLUMNS = ["kind", "task", "model", "label", "marks", "seed", "split"]
LAST_COLUMNS = ["steps", "parameters", "train_seconds", "run", "path"]


def tidy_frame(folder: str | Path) -> pd.DataFrame:
    results = Results(records_in(Path(folder).expanduser()))
    groups = [(task.title, results.rows("test", task)) for task in results.tasks]
    groups += [(title, results.rows(kind)) for kind, title in DECISIONS.items()]
    lines = [line | {"task": title} for title, rows in groups for row in rows for line in _lines(row)]
    scores = [key for line in lines for key in line if key not in FIRST_COLUMNS + LAST_COLUMNS]
    return pd.DataFrame(lines, columns=[*FIRST_COLUMNS, *dict.fromkeys(scores), *LAST_COLUMNS])


def _lines(row: Row) -> Iterator[dict[str, Any]]:
    for record in row.records:
        run = record["run"]
        facts = {"kind": record["kind"], "model": row.name, "label": row.label, "marks": row.marks}
        facts |= {key: run.get(key) for key in ("seed", "steps", "train_seconds")} | {"run": run.get("name")}
        facts |= {"parameters": record["model"]["parameters"], "path": str(getattr(record, "path", ""))}
        for split, found in (record.get("scores") or record["results"]).items():
            scores = {name: value for name, value in found.items() if isinstance(value, int | float)}
            scores |= {f"baseline_{name}": value for name, value in found.get("baselines", {}).items()}
            scores |= {"simple_regret": found["mean"][-1]} if record["kind"].startswith("bo") else {}
            yield scores | facts | {"split": split}
