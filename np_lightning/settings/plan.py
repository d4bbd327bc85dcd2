"""A run's plan: configs, overrides and the caller's own objects, resolved into all that training needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.models.loading import load_model
from np_lightning.settings import config_files
from np_lightning.settings.classes import BASES, names_class, take_flags
from np_lightning.settings.defaults import classes_in, with_defaults
from np_lightning.settings.fit_cli import DESCRIPTION, FitCLI
from np_lightning.storage import checkpoint_format

Config = str | Path | Mapping[str, Any]
#: The arguments of a Trainer that a caller may give as Python objects.
OBJECT_ARGUMENTS = ("logger", "callbacks", "plugins", "profiler", "strategy", "accelerator", "max_time")


class Plan(NamedTuple):
    model: NeuralProcess
    data: TaskDataModule
    trainer: dict[str, Any]  # the Trainer's arguments
    config: dict[str, Any]  # every setting, as config.yaml holds it
    overwrite: bool


def merged_configs(configs: Config | Sequence[Config]) -> tuple[dict[str, Any], str | None]:
    """Later ones beat earlier ones. Also a run's name: the first file's, or MODEL_TASK where two files name those."""
    settings: dict[str, Any] = {}
    stems: dict[str, str] = {}
    for config in [configs] if isinstance(configs, str | Path | Mapping) else configs:
        if isinstance(config, Mapping):
            own = config_files.normalised({"seed_everything" if k == "seed" else k: v for k, v in config.items()})
            layer = config_files.over_includes(own, Path())
        else:
            path = config_files.find(config)
            layer = config_files.load(path)
            named = [section for section in BASES if names_class(layer, section)]
            stems = dict.fromkeys(["first", *named], path.stem) | stems
        settings = config_files.merge(settings, layer)
    pair = dict.fromkeys(stems[section] for section in BASES if section in stems)
    return settings, "_".join(pair) if len(pair) == len(BASES) else stems.get("first")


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
    flags = [] if isinstance(overrides, Mapping) else list(overrides)
    if any(flag.partition("=")[0] == "--ckpt_path" for flag in flags):
        raise UsageError("fit takes no --ckpt_path. To continue a run, repeat its command with the same --run_dir.")
    changes = merged_configs(overrides)[0] if isinstance(overrides, Mapping) else {}
    changed = set(take_flags(changes, flags)[0])
    settings, name = merged_configs(config)
    settings = config_files.merge({"name": name} | settings, changes | ({"run_dir": run_dir} if run_dir else {}))

    given = {section: each for section, each in {"model": model, "data": data}.items() if each is not None}
    _check_instances(given, changed)
    settings = _with_defaults(settings, flags, given)
    if given:
        settings = _around_instances(settings, given, keep_name="name" in changed)
    objects = _take_objects(settings)
    cli = FitCLI("fit", checkpoint_format.plain(settings), flags, DESCRIPTION, [s for s in BASES if s not in given])
    resolved = cli.resolved() | {section: checkpoint_format.spec_of(each) for section, each in given.items()}
    if cli.config.init:
        if "model" in changed or model is not None:
            raise UsageError("--init takes the model's settings from its checkpoint. Leave out the --model flags.")
        model = load_model(cli.config.init)
    if model is None:
        model = cli.config_init.model
    else:  # it brings its own weights, which may be trained
        resolved["start"] = "default"
    model.recipe = cli.config_init.recipe
    model.extra_metrics = cli.config_init.metrics or model.extra_metrics
    overwrite = bool(resolved.pop("overwrite"))  # kept out of config.yaml, which can be passed back in
    return Plan(
        model, cli.config_init.data if data is None else data, cli.trainer_arguments() | objects, resolved, overwrite
    )


def _with_defaults(settings: dict[str, Any], flags: list[str], given: dict[str, Any]) -> dict[str, Any]:
    """For the classes that the run ends up with, which a flag or an instance may have chosen."""
    if not settings.get(config_files.DEFAULTS_FOR):
        return with_defaults(settings)
    flagged = classes_in(take_flags({}, flags)[0])
    for section, cls in flagged.items():  # the parser must meet that class before its defaults
        earlier, accepted = (settings.get(section) or {}).get("init_args", {}), checkpoint_format.init_parameters(cls)
        kept = {name: value for name, value in earlier.items() if name in accepted}
        settings = settings | {section: {"class_path": checkpoint_format.class_path_of(cls), "init_args": kept}}
    return with_defaults(settings, {section: type(each) for section, each in given.items()})


def _check_instances(given: dict[str, Any], changed: set[str]) -> None:
    for section, instance in given.items():
        if not isinstance(instance, BASES[section]):
            raise UsageError(
                f"{section} must be an instance of a {BASES[section].__name__} subclass, got {instance!r}."
            )
        if section in changed:
            raise UsageError(f"{section} is given as an instance, so pass its settings to its constructor.")


def _around_instances(settings: dict[str, Any], given: dict[str, Any], keep_name: bool) -> dict[str, Any]:
    """The instances take the place of the config's own, and join the run's name so that it gets its own folder."""
    settings = {key: value for key, value in settings.items() if key not in given}
    if not keep_name:
        names = [settings["name"], *(type(instance).__name__.lower() for instance in given.values())]
        settings["name"] = "_".join(str(name) for name in names if name)
    if "model" in given:
        return config_files.merge({"recipe": asdict(given["model"].recipe)}, settings)
    sizes = {"dim_x": given["data"].dim_x, "dim_y": given["data"].dim_y}
    return config_files.merge(settings, {"model": {"init_args": sizes}}) if "model" in settings else settings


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
