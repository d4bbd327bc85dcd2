"""The words that say how a row differs from the packaged config, and from the rows beside it."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from np_lightning.errors import counted
from np_lightning.records.identity import NOT_TAKEN, TASK_DEFAULTS

Identity = Mapping[str, Any]  # the ``model`` part of a record's


def as_setting(key: str, value: Any) -> str:
    name = key.rpartition(".")[2]
    if key == TASK_DEFAULTS:
        return "the task's defaults"
    if key == "data":
        return f"trained on {value}"
    return f"no {name}" if value == NOT_TAKEN else f"{name}={value if isinstance(value, str) else _text(value)}"


def recipe_words(name: str) -> str:
    return name.replace("authors_", "the authors' ") if "authors_" in name else f"our {name} recipe"


def qualified(name: str, words: Collection[str]) -> str:
    return f"{name} [{', '.join(words)}]" if words else name


def rollout_size(rollout: Mapping[str, int]) -> str:
    """Such as "50 runs of 2,000 steps"."""
    size = " of ".join(counted(count, name) for name, count in rollout.items() if name != "seed")
    return f"{size}, seed {rollout['seed']}" if rollout["seed"] else size


def varying(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if len({_text(each.get(key)) for each in settings}) > 1]


def differences(own: Identity, beside: Sequence[Identity]) -> dict[str, str]:
    """Words by setting, with a recipe's under "recipe". ``beside`` is every row of the task, this one included.

    Where nothing is packaged to differ from, they name what differs from a class's defaults or among its rows, and
    where a row's training is not that of most rows.
    """
    of_class = [other["settings"] for other in beside if other["class_path"] == own["class_path"]]
    shown = own["settings"] if own["packaged"] else [*varying(of_class), *own.get("resized", [])]
    named = {f"model.{name}": value for name, value in own["settings"].items() if name in shown}
    named.pop("model.num_latents", None)  # which the name has

    trainings = [other["training"] for other in beside if other["training"] is not None]
    for key, value in (own["training"] or {}).items():
        values = Counter(_text(each.get(key)) for each in trainings)
        if own["protocol"] or key in ("init", "data") or 2 * values[_text(value)] <= len(trainings):
            named[key] = value

    recipe, words = own["recipe"], {}
    if recipe and len(set(recipe["covers"]) & set(named)) > 1:
        words["recipe"] = recipe_words(recipe["name"])
        named = {key: value for key, value in named.items() if key not in recipe["covers"]} | recipe["exception"]
    return words | {key: as_setting(key, value) for key, value in named.items()}


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
