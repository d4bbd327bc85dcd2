"""What the packaged configs ask of a run, from which a label says how it differs."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from np_lightning import data, models
from np_lightning.settings import config_files
from np_lightning.settings.defaults import defaults_of, with_defaults
from np_lightning.settings.schema import Flat, decisive, flatten, training_defaults
from np_lightning.storage.checkpoint_format import class_path_of, init_defaults


class PackagedConfig(NamedTuple):
    settings: dict[str, Any]
    model: Any  # the class that it names, or None
    data: Any


class Reference(NamedTuple):
    """Settings that a run may have followed."""

    settings: Flat
    is_protocol: bool  # packaged for its task, and not only the defaults of the classes
    passes_over_own: bool = False  # the task's way to train any model, though this one has a config of its own


def is_packaged(class_path: str) -> bool:
    return class_path.startswith("np_lightning.")


def changed(settings: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in usual or usual[name] != value}


def prefixed(section: str, arguments: Mapping[str, Any]) -> Flat:
    return {f"{section}.{name}": value for name, value in arguments.items()}


@cache
def configs_in(folder: str) -> dict[str, PackagedConfig]:
    """By name. Their classes are ours, even where a user has one of the same name."""
    configs = {}
    for path in sorted((config_files.PACKAGED / folder).glob("*.yaml")):
        settings = config_files.load(path)
        model_name, data_name = (settings.get(section, {}).get("class_path", "") for section in ("model", "data"))
        configs[path.stem] = PackagedConfig(settings, getattr(models, model_name, None), getattr(data, data_name, None))
    return configs


def task_data(key: str) -> dict[str, Any]:
    task = configs_in("tasks")[key]
    return {"class_path": class_path_of(task.data), "init_args": task.settings["data"].get("init_args", {})}


def nearest_task(cls: type, arguments: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The key of the packaged task that these arguments differ from least, if the class has any, and those that do."""
    differences = {
        key: changed(arguments, init_defaults(cls) | task_data(key)["init_args"])
        for key, task in configs_in("tasks").items()
        if task.data is cls
    }
    return min(
        differences.items(), key=lambda each: len(each[1]), default=(None, changed(arguments, init_defaults(cls)))
    )


def nearest_recipe(settings: Flat) -> dict[str, Any] | None:
    """So that a label can give its name in place of ten settings. One of them may be changed."""
    found = []
    for name, recipe in configs_in("recipes").items():
        asked = decisive(recipe.settings)
        exception = {key: settings.get(key) for key in changed(asked, settings)}
        if len(exception) <= 1:
            found.append({"name": name, "covers": sorted(set(asked) - set(exception)), "exception": exception})
    return max(found, key=lambda each: len(each["covers"]) - 2 * len(each["exception"]), default=None)


@cache
def references(model_class: type, data_class: type, key: str | None) -> list[Reference]:
    """The task's file joined with the model's, and each config that is packaged for the two together."""
    task_file = configs_in("tasks")[key].settings if key else {}
    model_file = next((each.settings for each in configs_in("models").values() if each.model is model_class), {})
    joined = Reference(_in_full(config_files.merge(task_file, model_file), model_class, data_class), key is not None)
    own = []
    for config in configs_in("").values():
        starts_from_weights = config.settings.get("init")  # whose checkpoint chooses the class
        same_model = issubclass(model_class, config.model) if starts_from_weights else model_class is config.model
        same_task = issubclass(config.data, data_class) if key else config.data is data_class
        stops_early = "max_steps" in config.settings.get("trainer", {})
        same_inputs = _inputs(config.settings) == _inputs(task_file)
        if same_model and same_task and (same_inputs or not key) and not stops_early:
            own.append(Reference(_in_full(config.settings, model_class, config.data), True))
    if not own or joined.settings == own[0].settings:
        return [joined, *own]
    return [*own, joined._replace(passes_over_own=True)] if key else own


def _inputs(config: dict[str, Any]) -> int | None:
    """Their number, where the config sets it."""
    return config.get("data", {}).get("init_args", {}).get("dim_x")


def _in_full(config: dict[str, Any], model_class: type, data_class: type) -> Flat:
    classes = {"model": model_class, "data": data_class}
    flat = training_defaults() | prefixed("data", init_defaults(data_class))
    if is_packaged(class_path_of(model_class)):
        flat |= prefixed("model", init_defaults(model_class))
    else:  # of a user's model, only what the task asks, whether its class takes that or not
        flat |= flatten(defaults_of(config, classes))
    return flat | flatten(with_defaults(config, classes)) | {"data.class_path": class_path_of(data_class)}
