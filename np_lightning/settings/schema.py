"""Each setting of a run, with its default and what it decides.

Files and the parser nest settings. Everywhere else their keys are flat and spelled as the flags are: ``model.width``.
"""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

from torchmetrics import Metric

from np_lightning.data.base import Role, TaskDataModule
from np_lightning.optim.recipe import Recipe
from np_lightning.storage.checkpoint_format import class_path_of, subclasses

Flat = dict[str, Any]
#: The arguments that the data gives a model.
SIZES = ("dim_x", "dim_y")


class Setting(NamedTuple):
    role: Role | None  # None for one of Lightning's that a run must keep, but that describes no experiment
    default: Any = None
    type: Any = None
    help: str = ""


#: Of ``fit``, ``validate`` and ``test``.
OF_ALL = {
    "seed_everything": Setting("training", 0, int, "Seed of the weights and training tasks."),
    "threads": Setting("operation", None, int | None, "CPU threads. By default torch's, or fewer on busy cores."),
    "eval_batches": Setting("operation", None, int | None, "Score at most this many batches of each split."),
    "metrics": Setting(
        "operation", None, dict[str, Metric] | None, "More scores, such as '{mae: torchmetrics.MeanAbsoluteError}'."
    ),
}
OF_FIT = {
    "run_dir": Setting("operation", None, str | None, "The run's folder, by default runs/NAME/seedSEED."),
    "name": Setting("operation", None, str | None, "The run's name, by default the first config's."),
    "full_steps": Setting("training", None, int | None, "A full run's steps, and the default of trainer.max_steps."),
    "compile": Setting(
        "operation", False, bool | Literal["step"], "true compiles the repeated blocks, and step the whole loss."
    ),
    "recompute": Setting("operation", False, bool, "Activation checkpointing: less memory, more time."),
    "checkpoint_seconds": Setting("operation", 60.0, float, "Time between saves of last.ckpt."),
    "keep_best": Setting("training", False, bool, "Test and keep the best weights by validation."),
    "refit": Setting("training", False, bool, "After its test, a table's model trains on all rows, into final.ckpt."),
    "init": Setting("training", None, str | None, "Start from this checkpoint's or these shipped weights' model."),
    "start": Setting(
        "training", "default", Literal["default", "aligned"], "A new model's weights. aligned ones learn images faster."
    ),
    "test": Setting("operation", True, bool, "false scores only the validation tasks, into val_result.json."),
}
OF_EVALUATION = {
    "ckpt_path": Setting("place", None, str | None, "A checkpoint, a run folder or the name of shipped weights."),
    "out": Setting("place", None, str | None, "Also write a result record to this JSON file."),
}
#: Lightning gives the types and help, and the settings that are not here.
OF_TRAINER = {
    "trainer.max_steps": Setting("amount", -1),
    "trainer.precision": Setting("training"),
    "trainer.gradient_clip_val": Setting("training"),
    "trainer.gradient_clip_algorithm": Setting("training"),
    "trainer.accumulate_grad_batches": Setting("training", 1),
    "trainer.accelerator": Setting("operation", "auto"),
    "trainer.strategy": Setting("operation", "auto"),
    "trainer.devices": Setting("operation", 1),
    "trainer.num_nodes": Setting("operation", 1),
    "trainer.logger": Setting("operation"),
    "trainer.profiler": Setting("operation"),
    "trainer.max_time": Setting("operation"),
    "trainer.log_every_n_steps": Setting("operation", 50),
    "trainer.val_check_interval": Setting("operation", 1000),
    "trainer.enable_progress_bar": Setting("operation"),
    "trainer.enable_model_summary": Setting("operation", False),
    "trainer.check_val_every_n_epoch": Setting(None),
    "trainer.num_sanity_val_steps": Setting(None, 0),
    "trainer.enable_checkpointing": Setting(None, False),  # RunGuard saves instead
    "trainer.use_distributed_sampler": Setting(None, False),  # the batch stream shards itself
}
OF_RECIPE = {f"recipe.{name}": Setting("training", default) for name, default in asdict(Recipe()).items()}
SETTINGS = OF_ALL | OF_FIT | OF_EVALUATION | OF_TRAINER | OF_RECIPE


def role_of(key: str, data: type[TaskDataModule] = TaskDataModule) -> Role | None:
    section, _, rest = key.partition(".")
    name = rest.partition(".")[0]
    if section == "model":
        return "training"
    if section == "data":
        return data.role_of(name)
    setting = SETTINGS.get(section) or SETTINGS.get(f"{section}.{name}")
    return setting.role if setting else None


def data_class_of(flat: Flat) -> type[TaskDataModule]:
    """Among the imported classes, or else their base."""
    named = (
        cls for cls in subclasses(TaskDataModule) if flat.get("data.class_path") in (class_path_of(cls), cls.__name__)
    )
    return next(named, TaskDataModule)


def decisive(settings: Mapping[str, Any]) -> Flat:
    """Those that can change a run's result."""
    flat = flatten(settings)
    data = data_class_of(flat)
    return {key: value for key, value in flat.items() if role_of(key, data) != "operation"}


def training_defaults() -> Flat:
    """How a run trains where no config says otherwise, apart from its seed and its model's and data's arguments."""
    settings = OF_RECIPE | OF_TRAINER | OF_FIT
    defaults = {key: setting.default for key, setting in settings.items() if setting.role == "training"}
    return defaults | {"trainer.precision": "32-true"}  # which Lightning's None stands for


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Flat:
    """From nested settings, or from those that ``as_stored`` gave."""
    flat: Flat = {}
    for name, value in settings.items():
        key = re.sub(r"^(model|data)\.init_args\b", r"\1", f"{prefix}{name}")
        flat |= flatten(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return flat


def as_stored(flat: Flat) -> dict[str, Any]:
    """Spelled as records, checkpoints and the fingerprints of jobs hold them: ``model.init_args.width``."""
    argument = re.compile(r"^(model|data)\.(?!class_path$|dict_kwargs\.)")
    return {argument.sub(r"\1.init_args.", key): value for key, value in flat.items()}
