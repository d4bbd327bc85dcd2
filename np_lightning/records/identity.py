"""What makes two results comparable. A record's ``identity`` has two parts.

``task``, or None for a rollout or a timing. Scores share a column only if the first four are equal:

    class_path  its DataModule's
    arguments   all that shape its test tasks
    data        what its source says of the files
    digest      of its tasks, or None where that is unknown
    key         the packaged task that it is or varies, such as "gp", or None
    name        for titles
    settings    for titles: its arguments or, of a packaged class, those that differ from the packaged task's

``model``. Runs are seeds of one row only if the first two are equal, and the arguments in the record's ``model``:

    class_path  its own class
    trained     all other settings that decide the weights, apart from the seed, or None if they are unrecorded

The rest words its label and its marks, by what was packaged when the record was written:

    name        its class's
    packaged    whether that class is one of ours
    settings    its arguments or, of a packaged class, those that differ from the packaged config's
    resized     of a user's class, the names of those that differ from its defaults, if any do
    training    those of ``trained`` that differ from the packaged protocol, or all where there is none
    protocol    whether there is one
    recipe      the packaged recipe that it followed: its name, the settings that it ``covers``, and any ``exception``
    shortened   whether it trained or was tested on less than that protocol asks
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from np_lightning.errors import UsageError
from np_lightning.models import MODELS
from np_lightning.records import packaged
from np_lightning.records.packaged import Reference, changed, is_packaged, prefixed
from np_lightning.settings.classes import BASES
from np_lightning.settings.schema import SIZES, Flat, flatten, training_defaults
from np_lightning.storage.checkpoint_format import class_path_of, imported_class, init_defaults, plain

Spec = Mapping[str, Any]  # class_path and init_args

NAMES = [cls.display_name or cls.__name__ for cls in MODELS]
#: In ``training``, the value of a model's argument that the protocol sets and its class does not take.
NOT_TAKEN = "not taken"
#: In ``training``, that it followed the task's and the model's files, though a config of its own is packaged.
TASK_DEFAULTS = "task_defaults"
#: The packaged tasks whose data is the same for everyone, and their titles.
BENCHMARKS = {"gp": "GP", "emnist": "EMNIST", "digits": "Digits", "wheel": "Wheel"}
BENCHMARKS |= {"gp2d": "GP in 2-D", "gp3d": "GP in 3-D"}
BENCHMARKS |= {f"celeba{size}": f"CelebA{size}" for size in (32, 64, 128)}
ROLLOUT_TASKS = {"bandit": "wheel", "bo": "gp", "bo2d": "gp2d", "bo3d": "gp3d", "scaling": "gp"}


def identify(
    record: Mapping[str, Any], tested: Spec | None, training: Flat | None, digest: str | None = None
) -> dict[str, Any]:
    """``tested`` is the data that was scored, and ``training`` the ``settings`` of the run that made the weights."""
    if tested:
        task = _task_identity(tested, record["source"], digest)
        key, data_class = task["key"], _class_of(tested["class_path"], "data")
    else:
        task, key = None, ROLLOUT_TASKS[record["kind"]]
        data_class = packaged.configs_in("tasks")[key].data
    trained = None if training is None else flatten(training)
    references = packaged.references(_class_of(record["model"]["class_path"], "model"), data_class, key)
    if trained:  # a config that trains on data of its own says nothing of a run on other data
        its_data = class_path_of(data_class), trained["data.class_path"]
        references = [each for each in references if each.settings["data.class_path"] in its_data]
    models = [_model_identity(record, tested, trained, reference) for reference in references]
    nearest = min(models, key=lambda each: (len(each["settings"]) + len(each["training"] or ()), each["shortened"]))
    return {"task": task, "model": nearest}


def task_arguments(record: Mapping[str, Any]) -> dict[str, Any]:
    task = record["identity"]["task"]
    cls = _class_of(task["class_path"], "data")
    return cls.shaping_tests(init_defaults(cls) | cls.former_defaults | task["arguments"])


def experiment_settings(record: Mapping[str, Any]) -> Flat:
    """All that decides the weights but the seed. A setting that is newer than the record has the value it then had."""
    model, trained = record["model"], record["identity"]["model"]["trained"]
    arguments = init_defaults(_class_of(model["class_path"], "model")) | model["init_args"]
    settings = prefixed("model", {name: value for name, value in arguments.items() if name not in SIZES})
    if trained is None:
        return settings
    data = _class_of(trained["data.class_path"], "data")
    return settings | training_settings(prefixed("data", init_defaults(data) | data.former_defaults) | trained)


def shortcuts(record: Mapping[str, Any]) -> tuple[bool, bool]:
    """Whether it trained for less than its protocol asks, and whether it was tested on less."""
    run, model, settings = record["run"], record["identity"]["model"], flatten(record.get("settings") or {})
    stopped_early = bool(run.get("full_steps")) and run["steps"] < run["full_steps"]
    training = stopped_early or (model["shortened"] and "full_steps" in (model["training"] or {}))
    usual = init_defaults(_class_of(settings["data.class_path"], "data")).get("test_batches") if settings else None
    fewer_batches = model["protocol"] and usual and settings.get("data.test_batches", usual) < usual
    return training, bool(record["shortened_test"] or fewer_batches or (model["shortened"] and not training))


def own_name(cls: type) -> str:
    """A subclass does not inherit a ``display_name``, and none but ours takes one of ours."""
    name = vars(cls).get("display_name") or cls.__name__
    return name if is_packaged(class_path_of(cls)) or name not in NAMES else class_path_of(cls)


def family_of(model: Mapping[str, Any]) -> str:
    """The name of a record's model, without its number of latents."""
    return model["label"].removesuffix(f" ({model['init_args'].get('num_latents')})")


def _task_identity(spec: Spec, source: Mapping[str, Any], digest: str | None) -> dict[str, Any]:
    path, cls = spec["class_path"], _class_of(spec["class_path"], "data")
    arguments = cls.shaping_tests(spec["init_args"])
    key, name, settings = None, source["name"], arguments
    if is_packaged(path):
        key, settings = packaged.nearest_task(cls, arguments)
    elif source["task"] in packaged.configs_in("tasks"):  # it has inherited a benchmark's source
        name = path.rpartition(".")[2]
    data = {fact: value for fact, value in source.items() if fact not in ("task", "name", "official", "left_out")}
    facts = {"class_path": path, "arguments": arguments, "data": plain(data), "digest": digest}
    return facts | {"key": key, "name": name, "settings": settings}


def _model_identity(
    record: Mapping[str, Any], tested: Spec | None, trained: Flat | None, reference: Reference
) -> dict[str, Any]:
    path, name = record["model"]["class_path"], family_of(record["model"])
    arguments = {key: value for key, value in record["model"]["init_args"].items() if key not in SIZES}
    usual = _arguments(reference.settings, "model")
    training = recipe = None
    resized = []
    if trained is not None:
        training = _training_differences(trained, tested, reference)
        recipe = packaged.nearest_recipe(trained | prefixed("model", arguments))

    if not is_packaged(path):
        settings, defaults = arguments, init_defaults(_class_of(path, "model"))
        resized = [key for key in changed(arguments, defaults) if key in defaults and key not in usual]
        if name in NAMES:
            name = path.rpartition(".")[2]
        if training is not None:
            training |= prefixed("model", changed({key: arguments.get(key, NOT_TAKEN) for key in usual}, usual))
    elif trained and trained.get("init"):  # the checkpoint has chosen the model's arguments
        settings = {}
    else:
        settings = changed(arguments, usual)
    return {
        "class_path": path,
        "trained": trained and training_settings(trained),
        "name": name,
        "packaged": is_packaged(path),
        "settings": settings,
        **({"resized": resized} if resized else {}),
        "training": training,
        "protocol": reference.is_protocol,
        "recipe": recipe,
        "shortened": reference.is_protocol and _falls_short(record["run"], tested, reference.settings),
    }


def _falls_short(run: Mapping[str, Any], tested: Spec | None, protocol: Flat) -> bool:
    amounts = {"full_steps": run.get("steps"), "data.test_batches": tested and tested["init_args"].get("test_batches")}
    return any(amount and amount < (protocol.get(key) or 0) for key, amount in amounts.items())


def training_settings(trained: Flat) -> Flat:
    """Those that decide the weights, apart from the seed and the model's arguments."""
    settings = {key: trained.get(key, default) for key, default in training_defaults().items()}
    if str(settings["trainer.precision"]) in ("None", "32"):
        settings["trainer.precision"] = "32-true"
    settings["full_steps"] = settings["full_steps"] or trained.get("trainer.max_steps")
    if settings["init"]:
        settings["init"] = "/".join(PurePath(settings["init"]).parts[-2:])
    role_of = _class_of(trained["data.class_path"], "data").role_of
    data = {name: value for name, value in _arguments(trained, "data").items() if role_of(name) in ("task", "training")}
    return settings | {"data.class_path": trained["data.class_path"]} | prefixed("data", data)


def _training_differences(trained: Flat, tested: Spec | None, reference: Reference) -> Flat:
    settings, usual = training_settings(trained), reference.settings
    init, data_path = settings.pop("init"), settings.pop("data.class_path")
    if data_path != (tested["class_path"] if tested else usual["data.class_path"]):
        settings = {key: value for key, value in settings.items() if not key.startswith("data.")}
        settings["data"] = data_path.rpartition(".")[2]
    elif tested:  # what it shares with its test belongs to the task, and any other value is named
        of_test = prefixed("data", _class_of(data_path, "data").shaping_tests(tested["init_args"]))
        settings, usual = changed(settings, of_test), usual | of_test
    if reference.is_protocol:
        settings = changed(settings, usual)
    if init:
        settings["init"] = init
    if reference.passes_over_own:
        settings[TASK_DEFAULTS] = True
    return settings


def _class_of(path: str, section: str) -> Any:
    """A user's class that is not imported counts as its base."""
    with suppress(UsageError):
        return imported_class(path, BASES[section])
    return BASES[section]


def _arguments(flat: Flat, section: str) -> dict[str, Any]:
    parts = (key.partition(".") for key in flat)
    return {name: flat[f"{own}.{name}"] for own, _, name in parts if own == section and name != "class_path"}
