"""Neural Processes in PyTorch Lightning."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from np_lightning.migrations import moved_names

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from pathlib import Path
    from typing import Any

    from pandas import DataFrame

    from np_lightning.completion.complete import complete
    from np_lightning.data import TaskDataModule
    from np_lightning.models import NeuralProcess
    from np_lightning.proposals.suggest import suggest
    from np_lightning.settings.plan import Config
    from np_lightning.tabular.predict import check, predict
    from np_lightning.training.fit import Run

__version__ = "0.3.0"
__all__ = ["check", "complete", "fit", "load", "predict", "results", "suggest"]

#: These are imported when they are first asked for, since their modules need torch.
_MODULES = {
    "predict": "tabular.predict",
    "check": "tabular.predict",
    "suggest": "proposals.suggest",
    "complete": "completion.complete",
}

moved_names.install()


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'np_lightning' has no attribute '{name}'")
    return getattr(import_module(f"np_lightning.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_MODULES])


def load(path_or_name: str | Path) -> NeuralProcess:
    """Load a checkpoint, or shipped weights such as ``"isanp-gp"``, on the CPU and in eval mode."""
    # Importing torch and Lightning takes seconds, which `np-lightning --help` must not pay.
    from np_lightning.models import NeuralProcess

    return NeuralProcess.load_from_checkpoint(path_or_name)


def fit(
    config: Config | Sequence[Config],
    overrides: Mapping[str, Any] | Sequence[str] | None = None,
    *,
    model: NeuralProcess | None = None,
    data: TaskDataModule | None = None,
    run_dir: str | Path | None = None,
) -> Run:
    """Train a model or continue a run, then test it: all that ``np-lightning fit`` does.

    Args:
        config: A packaged config's name, a file or a dict. In a list of those, later ones beat earlier ones.
        overrides: Settings that beat the config's, such as ``{"trainer.max_steps": 200}``, or a list of the
            command's flags. Loggers, callbacks and the Trainer's other parts may be objects.
        model: An instance to train, in place of the config's model.
        data: An instance, in place of the config's data.
        run_dir: The run's folder, by default runs/NAME/seedSEED.

    Returns:
        The run's ``model``, on the CPU and in eval mode, its ``record`` as a dict, and its ``folder``.

    Raises:
        UsageError: A mistake in the settings or the data.
        RunStopped: A signal has stopped the run, which is saved, or its loss is not finite.
    """
    from np_lightning.training import fit as implementation

    return implementation.fit(config, overrides or {}, model, data, run_dir)


def results(folder: str | Path) -> DataFrame:
    """The result records under a folder, with one line for each run and split, δ or kernel.

    Columns: ``kind`` (test, validate, bandit or bo), ``task``, ``model``, its row's ``label`` and ``marks``, ``seed``,
    ``split``, one for each setting that varies, such as ``recipe.lr``, one for each score, ``steps``, ``parameters``,
    ``train_seconds``, ``run`` and the record's ``path``. The label of a validation ends in ", validated".
    """
    from np_lightning.report.frame import tidy_frame

    return tidy_frame(folder)
