"""What a format 1 record lacks, worked out as it is read. Its file is never changed."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from np_lightning.data import GPDataModule, TableDataModule
from np_lightning.records.identity import ROLLOUT_TASKS, identify, task_config
from np_lightning.storage.checkpoint_format import class_path_of

DATA_ARGUMENT = "data.init_args."


def upgraded(record: dict[str, Any], training: dict[str, Any] | None = None) -> dict[str, Any]:
    """With an identity, and the true functions of its GP draws. ``training`` stands in for missing ``settings``."""
    if record["kind"] not in ("test", "validate", *ROLLOUT_TASKS):
        return record
    tested = _tested_data(record) if "source" in record else None
    more = {"identity": identify(record, tested, record.get("settings", training))}
    if tested and tested["class_path"] == class_path_of(GPDataModule) and record["preview"]:
        more["preview"] = _with_truth(record["preview"], tested["init_args"])
    return record | more


def _tested_data(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """``test --out`` kept no settings, so its source must say which task it was."""
    if settings := record.get("settings"):
        arguments = {key.removeprefix(DATA_ARGUMENT): v for key, v in settings.items() if key.startswith(DATA_ARGUMENT)}
        return {"class_path": settings["data.class_path"], "init_args": arguments}
    source = record["source"]
    known = task_config(source["task"]) or {"class_path": source["task"], "init_args": {}}
    if "left_out" in source:
        known = {"class_path": class_path_of(TableDataModule), "init_args": {}}
    elif source["official"] or source["task"] not in ("gp", "wheel"):
        return known
    return {"class_path": known["class_path"], "init_args": {"unrecorded": source["name"]}}


def _with_truth(preview: dict[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    if "unrecorded" in arguments:
        return preview
    examples = []
    for example, (yc, truth) in zip(preview["examples"], _truths(json.dumps(arguments)), strict=True):
        same_draw = np.shape(example["yc"]) == yc.shape and np.allclose(example["yc"], yc, atol=1e-3)
        examples.append(example | {"truth": truth} if same_draw else example)
    return preview | {"examples": examples}


@cache
def _truths(arguments: str) -> list[tuple[np.ndarray, list[float]]]:
    examples = GPDataModule(**json.loads(arguments)).examples()
    return [(each["yc"].flatten().numpy(), each["truth"].flatten().tolist()) for each in examples]
