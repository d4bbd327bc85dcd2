"""What the records of earlier versions lack, worked out as they are read. Their files are never changed."""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from np_lightning.data import GPDataModule, TableDataModule
from np_lightning.records.grouping import task_key
from np_lightning.records.identity import ROLLOUT_TASKS, identify
from np_lightning.records.packaged import configs_in, task_data
from np_lightning.storage.checkpoint_format import class_path_of

DATA_ARGUMENT = "data.init_args."


def upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no identity, nor the true functions of its GP draws."""
    if record["kind"] == "failure" and "model" not in record:
        latents = re.search(r" \((\d+)\)$", record["label"])
        arguments = {"num_latents": int(latents[1])} if latents else {}
        return record | {"model": {"label": record["label"], "init_args": arguments, "joint": record["joint"]}}
    if "identity" in record or record["kind"] not in ("test", "validate", *ROLLOUT_TASKS):
        return record
    tested = _tested_data(record)
    more = {"identity": identify(record, tested, record.get("settings"))}
    if tested and tested["class_path"] == class_path_of(GPDataModule) and record["preview"]:
        more["preview"] = _with_truth(record["preview"], tested["init_args"])
    return record | more


def completed(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Copies, with what one record lacks and another can tell."""
    copies = [copy.copy(record) for record in records]  # which keeps a Record's path
    for record in copies:
        record.update(upgraded(record))
    identified = [record for record in copies if "identity" in record]
    _fill_training(identified)
    _fill_digests([record for record in identified if record["identity"]["task"]])
    return copies


def _fill_training(records: list[dict[str, Any]]) -> None:
    """An early checkpoint does not say how it was trained. Its run's own record does."""

    def run_of(record: dict[str, Any]) -> tuple:
        return tuple(record["run"].get(fact) for fact in ("name", "seed", "train_seconds"))

    settings = {run_of(record): record["settings"] for record in records if "settings" in record}
    for record in records:
        if record["identity"]["model"]["training"] is None and run_of(record) in settings:
            model = identify(record, _tested_data(record), settings[run_of(record)])["model"]
            record["identity"] = record["identity"] | {"model": model}


def _fill_digests(records: list[dict[str, Any]]) -> None:
    """Format 1 had none. It takes that of its task, if there is just one that it can be."""
    digests = defaultdict(set)
    for record in records:
        if digest := record["identity"]["task"]["digest"]:
            digests[task_key(record)].add(digest)
    for record in records:
        if len(known := digests[task_key(record)]) == 1:
            record["identity"] = record["identity"] | {"task": record["identity"]["task"] | {"digest": min(known)}}


def _tested_data(record: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """``test --out`` kept no settings, so its source must say which task it was."""
    if "source" not in record:
        return None
    if settings := record.get("settings"):
        arguments = {key.removeprefix(DATA_ARGUMENT): v for key, v in settings.items() if key.startswith(DATA_ARGUMENT)}
        return {"class_path": settings["data.class_path"], "init_args": arguments}
    source = record["source"]
    if "left_out" in source:
        return {"class_path": class_path_of(TableDataModule), "init_args": {}}
    if source["task"] not in configs_in("tasks"):
        return {"class_path": source["task"], "init_args": {}}
    if source["task"] in ("gp", "wheel") and not source["official"]:
        return task_data(source["task"]) | {"init_args": {"unrecorded": source["name"]}}
    return task_data(source["task"])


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
