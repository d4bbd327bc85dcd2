"""What makes two results comparable. A record's ``identity`` has two parts.

``task``, or None for a rollout or a timing. Scores share a column only if all of this is equal:

    class_path  its DataModule's
    key         the packaged task that it is or varies, such as "gp", or None
    name        for titles
    settings    those that shape its test tasks. Of a packaged class, the ones that differ from the packaged task's
    data        what its source says of the files
    digest      of its tasks, or None where that is unknown

``model``. Runs are seeds of one row only if its class, settings and training are equal:

    class_path  its own class
    name        for labels
    packaged    whether that class is one of ours
    settings    its arguments. Of a packaged class, the ones that differ from the packaged config's
    training    the settings that differ from the packaged protocol, all where there is none, or None if unrecorded
    protocol    whether there is one
    recipe      the packaged recipe that it followed: its name, the settings that it ``covers``, and any ``exception``
    shortened   whether it trained or was tested on less than that protocol asks
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import PurePath
from typing import Any

from np_lightning.errors import UsageError
from np_lightning.models import MODELS
from np_lightning.settings import config_files
from np_lightning.settings.classes import BASES, names_class
from np_lightning.settings.defaults import classes_in, defaults_of, with_defaults
from np_lightning.settings.schema import SIZES, Flat, decisive, flatten, training_defaults
from np_lightning.storage.checkpoint_format import class_path_of, imported_class, init_defaults, plain

Spec = Mapping[str, Any]  # class_path and init_args

NAMES = [cls.display_name or cls.__name__ for cls in MODELS]
#: In ``training``, the value of a model's argument that the protocol sets and its class does not take.
NOT_TAKEN = "not taken"
#: In ``training``, that it followed the task's and the model's files, though a config of its own is packaged.
TASK_DEFAULTS = "task_defaults"
#: The packaged tasks whose data is the same for everyone, and their titles.
BENCHMARKS = {"gp": "GP", "emnist": "EMNIST", "digits": "Digits", "wheel": "Wheel"}
BENCHMARKS |= {f"celeba{size}": f"CelebA{size}" for size in (32, 64, 128)}
ROLLOUT_TASKS = {"bandit": "wheel", "bo": "gp", "scaling": "gp"}


def identify(
    record: Mapping[str, Any], tested: Spec | None, training: Flat | None, digest: str | None = None
) -> dict[str, Any]:
    """``tested`` is the data that was scored, and ``training`` the ``settings`` of the run that made the weights."""
    task = _task_identity(tested, record["source"], digest) if tested else None
    key = task["key"] if task else ROLLOUT_TASKS[record["kind"]]
    data_class = _class_of(tested["class_path"], "data") if tested else _task_files()[key][1]
    trained = None if training is None else flatten(training)
    found = [
        _model_identity(record, tested, trained, reference, protocol)
        for reference, protocol in _references(_class_of(record["model"]["class_path"], "model"), data_class, key)
    ]
    return {"task": task, "model": min(found, key=_distance)}


def own_name(cls: type) -> str:
    """A subclass does not inherit a ``display_name``, and none but ours takes one of ours."""
    name = vars(cls).get("display_name") or cls.__name__
    return name if is_packaged(class_path_of(cls)) or name not in NAMES else class_path_of(cls)


def family_of(model: Mapping[str, Any]) -> str:
    """The name of a record's model, without its number of latents."""
    return model["label"].removesuffix(f" ({model['init_args'].get('num_latents')})")


def is_packaged(class_path: str) -> bool:
    return class_path.startswith("np_lightning.")


def task_config(key: str) -> Spec | None:
    """The data of a packaged task."""
    if key not in _task_files():
        return None
    config, cls = _task_files()[key]
    return {"class_path": class_path_of(cls), "init_args": config["data"].get("init_args", {})}


def _distance(model: dict[str, Any]) -> tuple[int, bool]:
    return len(model["settings"]) + len(model["training"] or ()), model["shortened"]


def _task_identity(spec: Spec, source: Mapping[str, Any], digest: str | None) -> dict[str, Any]:
    path, cls = spec["class_path"], _class_of(spec["class_path"], "data")
    settings, key, name = cls.shaping_tests(spec["init_args"]), None, source["name"]
    if is_packaged(path):
        usual: dict[Any, dict[str, Any]] = {
            each: init_defaults(cls) | config["data"].get("init_args", {})
            for each, (config, data_class) in _task_files().items()
            if data_class is cls
        }
        changed = {
            each: _changed(settings, arguments) for each, arguments in (usual or {None: init_defaults(cls)}).items()
        }
        key = min(changed, key=lambda each: len(changed[each]))
        settings = changed[key]
    elif source["task"] in _task_files():  # it has inherited a benchmark's source
        name = path.rpartition(".")[2]
    data = {fact: value for fact, value in source.items() if fact not in ("task", "name", "official", "left_out")}
    return {"class_path": path, "key": key, "name": name, "settings": settings, "data": plain(data), "digest": digest}


def _model_identity(
    record: Mapping[str, Any], tested: Spec | None, trained: Flat | None, reference: Flat, protocol: bool
) -> dict[str, Any]:
    model = record["model"]
    path, packaged = model["class_path"], is_packaged(model["class_path"])
    arguments = {name: value for name, value in model["init_args"].items() if name not in SIZES}
    usual = _section(reference, "model")
    training = None if trained is None else _training(trained, reference, tested, protocol)
    if training is not None and not packaged:
        asked = {name: arguments.get(name, NOT_TAKEN) for name in usual}
        training |= {f"model.{name}": value for name, value in _changed(asked, usual).items()}
    if trained and trained.get("init"):  # whose model it is
        usual = arguments
    steps, batches = record["run"].get("steps"), (tested or {}).get("init_args", {}).get("test_batches")
    sizes = [(steps, reference["full_steps"]), (batches, reference.get("data.test_batches"))]
    name = family_of(model)
    return {
        "class_path": path,
        "name": name if packaged or name not in NAMES else path.rpartition(".")[2],
        "packaged": packaged,
        "settings": _changed(arguments, usual) if packaged else arguments,
        "training": training,
        "protocol": protocol,
        "recipe": trained and _nearest_recipe(trained | {f"model.{name}": value for name, value in arguments.items()}),
        "shortened": protocol and any(ours and full and ours < full for ours, full in sizes),
    }


def _training(trained: Flat, reference: Flat, tested: Spec | None, protocol: bool) -> Flat:
    settings = {key: trained.get(key, default) for key, default in training_defaults().items()}
    if str(settings["trainer.precision"]) in ("None", "32"):
        settings["trainer.precision"] = "32-true"
    settings["full_steps"] = settings["full_steps"] or trained["trainer.max_steps"]
    init = settings.pop("init")
    data_path = trained["data.class_path"]
    role_of = _class_of(data_path, "data").role_of
    data = {name: value for name, value in _section(trained, "data").items() if role_of(name) in ("task", "training")}
    if data_path != (tested["class_path"] if tested else reference["data.class_path"]):
        settings["data"], data = data_path.rpartition(".")[2], {}
    elif tested:  # what it shares with its test is the task's, and any other value is named
        shaping = _class_of(data_path, "data").shaping_tests(tested["init_args"])
        data = _changed(data, shaping)
        reference = reference | {f"data.{name}": value for name, value in shaping.items()}
    settings |= {f"data.{name}": value for name, value in data.items()}
    named: Flat = {"init": "/".join(PurePath(init).parts[-2:])} if init else {}
    named |= {TASK_DEFAULTS: True} if TASK_DEFAULTS in reference else {}
    return (_changed(settings, reference) if protocol else settings) | named


def _nearest_recipe(settings: Flat) -> dict[str, Any] | None:
    """So that a label can give its name in place of ten settings. One of them may be changed."""
    found = []
    for name, (config, _) in zip(config_files.packaged_names("recipes"), _files("recipes"), strict=True):
        asked = decisive(config)
        exception = {key: settings.get(key) for key in _changed(asked, settings)}
        if len(exception) <= 1:
            found.append({"name": name, "covers": sorted(set(asked) - set(exception)), "exception": exception})
    return max(found, key=lambda each: len(each["covers"]) - 2 * len(each["exception"]), default=None)


@cache
def _references(model_class: type, data_class: type, key: str | None) -> list[tuple[Flat, bool]]:
    """The packaged settings that a run may have followed, and whether each is a protocol for its task."""
    classes = {"model": model_class, "data": data_class}
    own_file = next((config for config, found in _files("models") if found["model"] is model_class), {})
    configs = [(config_files.merge(_task_files()[key][0] if key else {}, own_file), classes, key is not None)]
    for config, found in _files(""):
        if config.get("init") and issubclass(model_class, found["model"]):  # its checkpoint chooses the class
            found = found | {"model": model_class}
        same_task = found["data"] is data_class or (key and issubclass(found["data"], data_class))
        if found["model"] is model_class and same_task and "max_steps" not in config.get("trainer", {}):
            configs.append((config, found, True))

    references = []
    for config, found, protocol in configs:
        flat = training_defaults() | {f"data.{name}": value for name, value in init_defaults(found["data"]).items()}
        if is_packaged(class_path_of(model_class)):
            flat |= {f"model.{name}": value for name, value in init_defaults(model_class).items()}
            flat |= flatten(with_defaults(config, found))
        else:  # of a user's model, only what the task asks
            flat |= flatten(defaults_of(config, found)) | flatten(with_defaults(config, found))
        flat.pop("model.class_path", None)
        references.append((flat | {"data.class_path": class_path_of(found["data"])}, protocol))
    joined, *files = references
    if files and joined[0] != files[0][0]:
        return [*files, (joined[0] | {TASK_DEFAULTS: True}, True)] if key else files
    return references


@cache
def _files(folder: str) -> list[tuple[dict[str, Any], dict[str, type]]]:
    configs = [config_files.load(path) for path in sorted((config_files.PACKAGED / folder).glob("*.yaml"))]
    return [(config, _packaged_classes(config)) for config in configs]


def _packaged_classes(config: dict[str, Any]) -> dict[str, type]:
    """Ours, even where a user has a class of the same name."""
    packages = {"model": "np_lightning.models", "data": "np_lightning.data"}
    named = {section: config[section]["class_path"] for section in BASES if names_class(config, section)}
    return classes_in({section: {"class_path": f"{packages[section]}.{name}"} for section, name in named.items()})


@cache
def _task_files() -> dict[str, tuple[dict[str, Any], Any]]:
    tasks = zip(config_files.packaged_names("tasks"), _files("tasks"), strict=True)
    return {name: (config, found["data"]) for name, (config, found) in tasks}


def _class_of(path: str, section: str) -> Any:
    with suppress(UsageError):
        return imported_class(path, BASES[section])
    return BASES[section]


def _section(flat: Flat, section: str) -> dict[str, Any]:
    prefix = f"{section}."
    return {
        key.removeprefix(prefix): v
        for key, v in flat.items()
        if key.startswith(prefix) and key != f"{prefix}class_path"
    }


def _changed(settings: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in usual or usual[name] != value}
