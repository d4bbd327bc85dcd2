"""Scoring a checkpoint, on its own data or on other."""

from pathlib import Path
from typing import Any

from np_lightning.data import TableDataModule
from np_lightning.errors import UsageError
from np_lightning.records.task_scores import KeepTaskScores, require_own_task_scores
from np_lightning.runtime.isolation import contained_lightning
from np_lightning.settings import config_files
from np_lightning.settings.classes import BASES
from np_lightning.settings.components import data_for, restore_model
from np_lightning.settings.flags import take_flags
from np_lightning.settings.imports import IMPORTED
from np_lightning.settings.lightning_cli import NeuralProcessCLI
from np_lightning.settings.plan import merged_configs
from np_lightning.settings.schema import OF_FIT
from np_lightning.settings.trainer import make_trainer
from np_lightning.storage import checkpoint_format
from np_lightning.storage.ownership import output_file
from np_lightning.training.progress import StepProgress
from np_lightning.training.reseed import Reseed
from np_lightning.training.run_checks import require_same_split
from np_lightning.training.scoring import score, write_scored


def evaluate(kind: str, configs: list[str], flags: list[str]) -> tuple[dict[str, Any] | None, Path | None]:
    """``kind`` is validate or test. Returns the record, on rank 0 alone, and the file that ``--out`` names."""
    changes, flags = take_flags(flags)
    settings = {key: value for key, value in merged_configs(configs)[0].items() if key not in (*OF_FIT, "recipe")}
    settings = config_files.merge(settings, changes)
    own = {key: value for key, value in settings.items() if key not in (*BASES, config_files.DEFAULTS_FOR)}
    with contained_lightning():
        cli = NeuralProcessCLI(kind, own, flags, sections=())  # those come from the checkpoint
        if cli.config.ckpt_path is None:
            raise UsageError(f"{kind} needs --ckpt_path: without one it would score random weights.")
        path = checkpoint_format.locate(cli.config.ckpt_path, tested=True)
        checkpoint = checkpoint_format.read(path)
        saved = checkpoint[checkpoint_format.KEY]
        model = restore_model(checkpoint, settings.get("model") or {})
        data = data_for(model, settings)
        if isinstance(data, TableDataModule):  # before it reads its categories
            data.units = model.units
        require_same_split(path, saved, data, "val" if kind == "validate" else "test")
        model.extra_metrics = cli.config_init.metrics or {}
        data.max_eval_batches = cli.config.eval_batches

        out = None
        if cli.config.out:
            inputs = [path, checkpoint_format.locate(cli.config.ckpt_path), data.hparams.get("path"), *IMPORTED]
            out = output_file(cli.config.out, "--out", [*inputs, *map(config_files.find, configs)])
        if out and kind == "test":
            require_own_task_scores(out)

        trainer = make_trainer(cli.trainer_arguments(), [Reseed(0), StepProgress(), KeepTaskScores()])
        record = score(trainer, model, data, kind == "validate", saved.get("run"), saved.get("training"))
        if record and out:
            write_scored(out, kind, record, trainer)
        return record, out
