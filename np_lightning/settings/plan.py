"""A run's plan: configs, overrides and the caller's own objects, resolved into all that training needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.settings import config_files
from np_lightning.settings.classes import BASES, names_class
from np_lightning.settings.components import new_model
from np_lightning.settings.defaults import classes_in, with_defaults
from np_lightning.settings.fit_cli import FitCLI
from np_lightning.settings.flags import arguments_for, take_flags
from np_lightning.settings.new_head import with_likelihood
from np_lightning.settings.schema import SIZES
from np_lightning.storage import checkpoint_format
from np_lightning.storage.run_folder import RunFolder

Config = str | Path | Mapping[str, Any]
#: The arguments of a Trainer that a caller may give as Python objects.
OBJECT_ARGUMENTS = ("logger", "callbacks", "plugins", "profiler", "strategy", "accelerator", "max_time")


class Plan(NamedTuple):
    model: NeuralProcess
    data: TaskDataModule
    trainer: dict[str, Any]  # the Trainer's arguments
    config: dict[str, Any]  # every setting, as config.yaml holds it
    overwrite: bool
    has_weights: bool  # the model is the caller's or a checkpoint's, and may be trained


def merged_configs(configs: Config | Sequence[Config]) -> tuple[dict[str, Any], str | None]:
    """Later ones beat earlier ones. Also a run's name: the first file's, or MODEL_TASK where two files name those."""
    settings: dict[str, Any] = {}
    stems: dict[str, str] = {}  # of the first file, and of the first to name each class
    for config in [configs] if isinstance(configs, str | Path | Mapping) else configs:
        if isinstance(config, Mapping):
            own = {"seed_everything" if key == "seed" else key: value for key, value in config.items()}
            layer = config_files.over_includes(config_files.normalised(own), Path())
        else:
            path = config_files.find(config)
            layer = config_files.load(path)
            for part in ("first", *(section for section in BASES if names_class(layer, section))):
                stems.setdefault(part, path.stem)
        settings = config_files.merge(settings, layer)
    if "model" in stems and "data" in stems and stems["model"] != stems["data"]:
        return settings, f"{stems['model']}_{stems['data']}"
    return settings, stems.get("first")


def make_plan(
    config: Config | Sequence[Config],
    overrides: Mapping[str, Any] | Sequence[str],
    model: NeuralProcess | None,
    data: TaskDataModule | None,
    run_dir: str | Path | None,
) -> Plan:
    """The arguments are those of ``np_lightning.fit``."""
    if isinstance(overrides, str):
        raise UsageError(f"overrides must be a dict, such as {{'trainer.max_steps': 200}}, got {overrides!r}.")
    changes, flags = (merged_configs(overrides)[0], []) if isinstance(overrides, Mapping) else take_flags([*overrides])
    if "ckpt_path" in changes:
        raise UsageError("fit takes no --ckpt_path. To continue a run, repeat its command with the same --run_dir.")
    if run_dir is not None:
        changes["run_dir"] = run_dir
    settings, name = merged_configs(config)
    settings = _changed({"name": name} | settings, changes)

    given: dict[str, Any] = {key: each for key, each in {"model": model, "data": data}.items() if each is not None}
    _check_instances(given, changes)
    if given and "name" not in changes:  # so that they get a folder of their own
        names = [settings["name"], *(type(instance).__name__.lower() for instance in given.values())]
        settings["name"] = "_".join(str(name) for name in names if name)
    new_head = {}  # all that config.yaml says of a model that ``init`` brings
    if settings.get("init"):
        given["model"] = initial = _initial_model(_initial_weights(settings, flags), changes, model)
        if likelihood := (settings.get("model") or {}).get("init_args", {}).get("likelihood"):
            given["model"] = with_likelihood(initial, likelihood)
        if given["model"] is not initial:
            new_head = {"model": {"init_args": {"likelihood": given["model"].hparams["likelihood"]}}}
    classes = classes_in(settings) | {section: type(instance) for section, instance in given.items()}
    settings = {key: value for key, value in with_defaults(settings, classes).items() if key not in given}
    if "model" in classes and not settings["name"]:
        settings["name"] = classes["model"].__name__.lower()
    if model is not None:
        settings = config_files.merge({"recipe": asdict(model.recipe)}, settings)
    for section in set(classes) - set(given):
        arguments = arguments_for(classes[section], section, settings[section].get("init_args") or {})
        own = {name: value for name, value in arguments.items() if section == "data" or name not in SIZES}
        settings[section] = settings[section] | {"init_args": own}

    objects = _take_objects(settings)
    cli = FitCLI("fit", checkpoint_format.plain(settings), flags, [each for each in BASES if each not in given])
    resolved = cli.resolved() | {section: checkpoint_format.spec_of(each) for section, each in given.items()}
    if data is None:
        cls, arguments = cli.class_and_arguments("data")
        data = cls(**arguments)
    if "model" in given:  # it brings its own weights, which may be trained
        model, resolved["start"] = given["model"], "default"
    else:
        model = new_model(*cli.class_and_arguments("model"), data, settings["model"])
        if model.hparams.get("accepts_missing") and "accepts_missing" in resolved["model"].get("init_args", {}):
            resolved["model"]["init_args"]["accepts_missing"] = True
    if resolved["init"]:
        del resolved["model"]
        resolved |= new_head
    model.recipe, model.extra_metrics = cli.config_init.recipe, cli.config_init.metrics or model.extra_metrics
    overwrite = bool(resolved.pop("overwrite"))  # kept out of config.yaml, which can be passed back in
    return Plan(model, data, cli.trainer_arguments() | objects, resolved, overwrite, "model" in given)


def _changed(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A class that takes another's place keeps those of its arguments that it takes too, and the task's likelihood."""
    for section, cls in classes_in(changes).items():
        earlier = (settings.get(section) or {}).get("init_args", {})
        accepted = {*checkpoint_format.init_parameters(cls), "likelihood"}
        settings[section] = {"init_args": {name: value for name, value in earlier.items() if name in accepted}}
    return config_files.merge(settings, changes)


def _initial_weights(settings: dict[str, Any], flags: list[str]) -> Path:
    """A run that has begun needs only its own checkpoint, so it still opens when the weights of ``init`` are gone."""
    try:
        return checkpoint_format.locate(str(settings["init"]), tested=True)
    except UsageError:
        starts_anew = settings.get("overwrite") or "--overwrite" in flags or not settings.get("run_dir")
        if starts_anew or not (own := RunFolder(Path(settings["run_dir"]).expanduser()).checkpoint).is_file():
            raise
        return own


def _initial_model(init: Path, changes: dict[str, Any], instance: NeuralProcess | None) -> NeuralProcess:
    """A flag may name its class, but change nothing about it apart from its likelihood."""
    model, asked = NeuralProcess.load_from_checkpoint(init), changes.get("model") or {}
    is_its_class = "class_path" not in asked or classes_in(changes).get("model") is type(model)
    is_same = is_its_class and set(asked.get("init_args") or {}) <= {"likelihood"}
    if instance is not None or not is_same:
        raise UsageError(
            f"--init brings its own {type(model).__name__}, with its settings. Of the --model flags, only "
            "--model.likelihood can change it."
        )
    return model


def _check_instances(given: dict[str, Any], changes: dict[str, Any]) -> None:
    for section, instance in given.items():
        base = BASES[section]
        if not isinstance(instance, base):
            raise UsageError(f"{section} must be an instance of a {base.__name__} subclass, got {instance!r}.")
        if section in changes:
            raise UsageError(f"{section} is given as an instance, so pass its settings to its constructor.")


def _take_objects(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove the Trainer's arguments that no file could hold, such as a logger. They go straight to it."""
    arguments = settings.get("trainer")
    if not isinstance(arguments, dict):
        return {}
    objects = {name: arguments[name] for name in OBJECT_ARGUMENTS if _holds_an_object(arguments.get(name))}
    settings["trainer"] = {name: value for name, value in arguments.items() if name not in objects}
    return objects


def _holds_an_object(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_an_object, value))
    return not isinstance(value, str | int | dict | None)
