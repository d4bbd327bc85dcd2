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
from np_lightning.records.identity import ROLLOUT_TASKS, identify, training_settings
from np_lightning.records.packaged import configs_in, is_packaged, task_data
from np_lightning.records.user_code import WATCHERS
from np_lightning.settings.schema import flatten
from np_lightning.storage.checkpoint_format import class_path_of, subclasses

DATA_ARGUMENT = "data.init_args."


def upgraded(record: dict[str, Any]) -> dict[str, Any]:
    if record["kind"] == "failure" and "model" not in record:
        return record | {"model": _failed_model(record)}
    if "identity" not in record and record["kind"] in ("test", "validate", *ROLLOUT_TASKS):
        record = _from_format_1(record)
    if _is_of_a_table(record) and "scores" in record and "intervals" not in record:
        record = record | {"intervals": _curves_of(record)}
    return record


def completed(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Copies, with what one record lacks and another can tell."""
    copies = [copy.copy(record) for record in records]  # which keeps a Record's path
    for record in copies:
        record.update(upgraded(record))
    identified = [record for record in copies if "identity" in record]
    for record in identified:
        record["identity"] = _with_settings_in_full(record)
        record["run"] = _with_callbacks(record)
    _fill_training(identified)
    _fill_digests([record for record in identified if record["identity"]["task"]])
    return copies


def former_origins(record: Mapping[str, Any], count: int) -> np.ndarray | None:
    """For a file of ``count`` tasks' scores that does not say where they came from. None if that cannot be told."""
    if not _is_of_a_table(record):
        return np.arange(count)  # an image was tested once
    if record["identity"]["task"]["settings"].get("split_by"):
        return None
    return np.arange(count) % record["source"]["tasks"]["test"]  # its curves took turns


def _is_of_a_table(record: Mapping[str, Any]) -> bool:
    return {"left_out", "tasks"} <= set(record.get("source", ()))


def _failed_model(failure: dict[str, Any]) -> dict[str, Any]:
    latents = re.search(r" \((\d+)\)$", failure["label"])
    arguments = {"num_latents": int(latents[1])} if latents else {}
    return {"label": failure["label"], "init_args": arguments, "joint": failure["joint"]}


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """It had no identity, nor the true functions of its GP draws."""
    tested = _tested_data(record)
    more = {"identity": identify(record, tested, record.get("settings"))}
    if tested and tested["class_path"] == class_path_of(GPDataModule) and record["preview"]:
        more["preview"] = _with_truth(record["preview"], tested["init_args"])
    return record | more


def _curves_of(record: dict[str, Any]) -> dict[str, Any]:
    """A table's record had no ``intervals``, but its source counts its curves."""
    curves = record["source"]["tasks"]
    return {
        split: {"origins": min(curves[split], int(scores["tasks"])), "origin_name": "curves"}
        for split, scores in record["scores"].items()
    }


def _with_settings_in_full(record: dict[str, Any]) -> dict[str, Any]:
    """An identity once held only what differed from the packaged configs."""
    task, model = record["identity"]["task"], record["identity"]["model"]
    if "trained" in model:
        return record["identity"]
    settings = record.get("settings")
    if task and is_packaged(task["class_path"]):
        tested = _tested_data(record) if settings else task["key"] and task_data(task["key"])
        task = task | {"arguments": (tested["init_args"] if tested else {}) | task["settings"]}
    elif task:
        task = task | {"arguments": task["settings"]}
    return {"task": task, "model": model | {"trained": settings and training_settings(flatten(settings))}}


def _with_callbacks(record: dict[str, Any]) -> dict[str, Any]:
    """A run's facts did not list them, but its settings have those that a config or a flag had named."""
    given = record.get("settings", {}).get("trainer.callbacks")
    if "callbacks" in record["run"] or not isinstance(given, list):
        return record["run"]
    watchers, found = {cls.__name__ for base in WATCHERS for cls in (base, *subclasses(base))}, []
    for spec in given:
        if (name := spec["class_path"].rpartition(".")[2]) not in watchers:
            found.append({"name": name, "arguments": {key: repr(v) for key, v in spec.get("init_args", {}).items()}})
    return record["run"] | {"callbacks": found}


def _fill_training(records: list[dict[str, Any]]) -> None:
    """An early checkpoint or rollout does not say how its model was trained. Its run's own record does."""

    def run_of(record: dict[str, Any]) -> tuple:
        return tuple(record["run"].get(fact) for fact in ("name", "seed", "train_seconds"))

    settings = {run_of(record): record["settings"] for record in records if "settings" in record}
    for record in records:
        model = record["identity"]["model"]
        if model["trained"] is None and run_of(record) in settings:
            found = identify(record, _tested_data(record), settings[run_of(record)])["model"]
            model = found if model["training"] is None else model | {"trained": found["trained"]}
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
    if _is_of_a_table(record):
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
