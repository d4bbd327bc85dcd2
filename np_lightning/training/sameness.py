"""Whether the run in a folder is the one that is asked for, so that it may be continued or shown."""

from lightning.pytorch import Trainer

from np_lightning.errors import UsageError
from np_lightning.settings.plan import Plan
from np_lightning.settings.schema import SETTINGS, SIZES, Flat, decisive, flatten
from np_lightning.storage.checkpoint_format import init_defaults
from np_lightning.storage.run_folder import RunFolder
from np_lightning.storage.yaml_files import read_yaml

REMEDY = "Choose another folder with --run_dir, or pass --overwrite to discard that run."


def require_same_settings(folder: RunFolder, plan: Plan) -> None:
    if not folder.config.exists():
        raise UsageError(f"{folder.path} holds a run without its config.yaml. {REMEDY}")
    asked = decisive(plan.config)
    saved = asked | _defaults(plan) | flatten(read_yaml(folder.config))  # an earlier version lacked some settings
    changes = [f"  {key}: {saved[key]} there, {value} here" for key, value in asked.items() if saved[key] != value]
    if changes:
        raise UsageError("\n".join([f"{folder.path} holds a run with different settings:", *changes[:5], REMEDY]))


def _defaults(plan: Plan) -> Flat:
    classes: dict[str, type] = {"trainer": Trainer, "model": type(plan.model), "data": type(plan.data)}
    defaults = flatten({section: init_defaults(cls) for section, cls in classes.items()})
    for size in SIZES:  # which config.yaml leaves to the data
        defaults.pop(f"model.{size}", None)
    return defaults | {key: setting.default for key, setting in SETTINGS.items()}
