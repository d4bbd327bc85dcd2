"""What a checkpoint holds beyond Lightning's own entries, and the one function that reads one.

Under the key ``np_lightning``:

    format_version  1
    model           {class_path, init_args}
    data            {class_path, init_args, limits} or None. A table's also has has_gaps
    units           {x_shift, x_scale, y_shift, y_scale, x_levels} of a model trained on a table, or None
    run             name, seed, steps and time, when written by ``fit``
    training        that run's settings, where they are known
    refitted        true if the weights have also trained on what the run held out
    trained_tasks   hashes of a table's tasks that they have trained on, or of a sample of them

A checkpoint holds tensors and plain values only. Its class paths are looked up among the classes that are
already imported, so opening one never runs code that it names.
"""

import inspect
import os
import pickle
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from np_lightning.errors import UsageError, suggestion
from np_lightning.migrations.moved_names import retired_class
from np_lightning.pretrained import PRETRAINED, pretrained_names
from np_lightning.storage.size_limits import require_plain_archive, require_proportionate
from np_lightning.storage.yaml_files import read_yaml

KEY = "np_lightning"
FORMAT_VERSION = 1

VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)

T = TypeVar("T")


def describe(checkpoint: dict[str, Any], model: Any, datamodule: Any) -> None:
    """Add our entry to a checkpoint that Lightning has filled."""
    for key in ("hyper_parameters", "datamodule_hyper_parameters"):
        if key in checkpoint:
            checkpoint[key] = plain(checkpoint[key])
    checkpoint.setdefault(KEY, {})["units"] = model.units._asdict() if model.units else None
    checkpoint[KEY].update(format_version=FORMAT_VERSION, model=spec_of(model), data=spec_of_data(datamodule))


def spec_of_data(data: Any) -> dict[str, Any] | None:
    """With the limits of its tasks, where it states them, so that a model can warn without its DataModule."""
    if data is None:
        return None
    spec = spec_of(data)
    if hasattr(data, "training_limits"):
        spec["limits"] = plain(data.training_limits(spec["init_args"])._asdict())
    if getattr(data, "units", None):  # a table has looked at all its rows. Other data may have gaps and not say so
        spec["has_gaps"] = bool(getattr(data, "has_gaps", True))
    return spec


def spec_of(module: Any) -> dict[str, Any]:
    """The class and constructor arguments of a model or DataModule."""
    return {"class_path": class_path_of(type(module)), "init_args": plain(module.hparams)}


def init_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """The arguments that a class accepts, following ``**kwargs`` up to its parents."""
    accepted: dict[str, inspect.Parameter] = {}
    for owner in cls.__mro__:
        if "__init__" in vars(owner):
            own = list(inspect.signature(vars(owner)["__init__"]).parameters.values())[1:]
            accepted = {each.name: each for each in own if each.kind not in VARIADIC} | accepted
            if not any(each.kind is each.VAR_KEYWORD for each in own):
                break
    return accepted


def init_defaults(cls: type) -> dict[str, Any]:
    """The defaults of those arguments, where a checkpoint could hold them."""
    defaults = {}
    for name, parameter in init_parameters(cls).items():
        with suppress(UsageError):
            defaults[name] = plain(parameter.default)
    return defaults


def keep_own_arguments(module: Any) -> None:
    """``save_hyperparameters`` also collects what a subclass passes up to its parents, which it would refuse."""
    for name in set(module.hparams) - set(init_parameters(type(module))):
        del module.hparams[name]


def plain(value: Any) -> Any:
    """Convert settings to the types that weights-only loading accepts."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic | np.ndarray | torch.Tensor):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or (isinstance(value, bool | int | float | str) and not isinstance(value, Enum)):
        return str(value) if isinstance(value, str) else value  # never a subclass of str
    raise UsageError(
        f"A checkpoint cannot hold the setting {value!r}. "
        "Constructor arguments must be numbers, strings, paths, None, or lists and dicts of those."
    )


def class_path_of(cls: type) -> str:
    """The path through the package that exports the class, so that it can move between files."""
    package = cls.__module__.rpartition(".")[0]
    module = package if package in ("np_lightning.models", "np_lightning.data") else cls.__module__
    return f"{module}.{cls.__qualname__}"


def subclasses(base: type[T]) -> Iterator[type[T]]:
    for cls in base.__subclasses__():
        yield cls
        yield from subclasses(cls)


def imported_class(class_path: str, base: type[T]) -> type[T]:
    """Find a checkpoint's class among the imported subclasses of ``base``. Nothing but our own is imported."""
    retired_class(class_path)
    classes = {class_path_of(cls): cls for cls in subclasses(base)}
    # A class defined in a training script is saved under __main__, and comes back under the script's name.
    in_script = {f"__main__.{cls.__qualname__}": cls for cls in classes.values()}
    if found := classes.get(class_path, in_script.get(class_path)):
        return found
    raise UsageError(
        f"The checkpoint needs the class {class_path}, which is not an imported {base.__name__}. "
        "If it is yours, pass --import FILE.py (in Python, import it first)."
    )


def locate(path_or_name: str | Path, tested: bool = False) -> Path:
    """A checkpoint file, shipped weights, or the first that a run's folder has of final, best and last.ckpt.

    ``tested`` passes over final.ckpt, which has trained on the run's test.
    """
    path = Path(path_or_name).expanduser()
    if path.is_file():
        return path
    for name in ("best", "last") if tested else ("final", "best", "last"):
        if (inside := path / f"{name}.ckpt").is_file():
            return inside
    names = pretrained_names()
    if str(path_or_name) in names:
        return PRETRAINED / f"{path_or_name}.ckpt"
    raise UsageError(
        f"There is no checkpoint at {path_or_name}.{suggestion(str(path_or_name), names)} "
        f"Shipped weights: {', '.join(names)}."
    )


def why_unfinished(path_or_name: str | Path) -> str | None:
    """A run's folder stands for its result. This says what to do if it has none yet. A file is taken as it is."""
    folder, weights = Path(path_or_name).expanduser(), locate(path_or_name)
    config_file = folder / "config.yaml"
    has_ended = any((folder / name).is_file() for name in ("result.json", "val_result.json", "final.ckpt"))
    if has_ended or weights.parent != folder or not config_file.is_file():
        return None
    config, steps = read_yaml(config_file), read(weights)[KEY].get("run", {}).get("steps")
    planned = config.get("trainer", {}).get("max_steps", 0)
    if steps is not None and steps < planned and weights.stem == "last":  # best.ckpt is written when training ends
        stage = f"it is at step {steps:,} of {planned:,}"
    elif config.get("refit"):
        stage = "it has yet to train on the rows that it held out"
    else:
        return None
    return (
        f"The run in {folder} is not finished: {stage}. Repeat its `fit` to continue it. "
        f"To take its weights as they are, name the file {weights}."
    )


def locate_finished(path_or_name: str | Path) -> Path:
    """For predictions and exports, which do not show how far their weights had trained."""
    if reason := why_unfinished(path_or_name):
        raise UsageError(reason)
    return locate(path_or_name)


def read(path_or_name: str | Path) -> dict[str, Any]:
    path = locate(path_or_name)
    try:
        require_plain_archive(path)
        with warnings.catch_warnings(action="ignore"):  # torch's remarks on foreign pickles
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        require_proportionate(checkpoint, path)
    except (PermissionError, UsageError):
        raise
    except pickle.UnpicklingError as error:
        raise UsageError(
            f"{path} is not an np-lightning checkpoint: it holds something other than tensors and plain values."
        ) from error
    except Exception as error:  # arbitrary bytes make torch's readers raise nearly anything
        raise UsageError(f"{path} is truncated, or is not a checkpoint.") from error
    entry = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(entry, dict) or not {"format_version", "model"} <= set(entry) or "state_dict" not in checkpoint:
        raise UsageError(f"{path} is not an np-lightning checkpoint: another program wrote it.")
    if entry["format_version"] != FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {entry['format_version']}, and this np-lightning reads version "
            f"{FORMAT_VERSION}. Upgrade np-lightning."
        )
    specs = [entry["model"]] if entry.get("data") is None else [entry["model"], entry["data"]]
    if not isinstance(checkpoint["state_dict"], dict) or not all(map(_is_spec, specs)):
        raise UsageError(f"{path} is damaged: it lacks its weights, or the class and settings of its model or data.")
    return checkpoint


def _is_spec(spec: Any) -> bool:
    is_named = isinstance(spec, dict) and isinstance(spec.get("class_path"), str)
    return is_named and isinstance(spec.get("init_args"), dict)
