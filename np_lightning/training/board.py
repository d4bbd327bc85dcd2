"""A run's TensorBoard, with its pictures and baselines."""

import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.tensorboard.summary import hparams

from np_lightning.data import TaskDataModule
from np_lightning.data.base import VAL
from np_lightning.drawing import as_recorded, draw_preview
from np_lightning.loops.step_log import send_to_loggers
from np_lightning.models import NeuralProcess
from np_lightning.runtime.seeding import seed_torch

FIRST_PICTURE_GAP_SECONDS, LONGEST_PICTURE_GAP_SECONDS = 20.0, 600.0
#: TensorBoard opens the first two groups in the alphabet, which these copies make "overview" and "predictions".
OVERVIEW = {"train/loss": "overview/loss", "val/log_likelihood": "overview/validation_score"}
#: Its table opens on the first five settings in the alphabet, where capitals come first.
FIRST_COLUMNS = {"data": "Data", "recipe.lr": "Learning rate", "model": "Model", "seed_everything": "Seed"}
FIRST_COLUMNS |= {"trainer.max_steps": "Steps"}


class RunLogger(TensorBoardLogger):
    """Writes events straight into the run folder, and hides those that a killed run wrote after its last save."""

    def __init__(self, run_dir: Path) -> None:
        super().__init__(run_dir, name="", version="", default_hp_metric=False, purge_step=0)

    def resume_after(self, step: int) -> None:
        self._kwargs["purge_step"] = step + 1

    def log_metrics(self, metrics: Any, step: int | None = None) -> None:
        copies = {OVERVIEW[tag]: value for tag, value in metrics.items() if tag in OVERVIEW}
        super().log_metrics({tag: value for tag, value in metrics.items() if tag != "epoch"} | copies, step)

    @rank_zero_only
    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """A row of the table, without a list of columns: TensorBoard would hold all runs to the first one's list.

        Without one it shows every run's settings, beside the last value of each score.
        """
        params = {FIRST_COLUMNS.get(key, key): value for key, value in params.items()}
        params |= {key: params[key].rpartition(".")[2] for key in ("Data", "Model") if key in params}
        shown = {key: value if type(value) in (int, float) else str(value) for key, value in params.items()}
        _, row, _ = hparams(shown, {})
        self.experiment.file_writer.add_summary(row)

    def finalize(self, status: str) -> None:
        super().finalize(status)
        if self._experiment is not None:
            self._experiment.purge_step = None  # the test reopens the writer, and must not hide the training

    def save(self) -> None:
        """config.yaml stands in for hparams.yaml."""


class Board(Callback):
    """Logs the baselines beside each validation, and pictures at growing intervals."""

    def __init__(self, logger: RunLogger, data: TaskDataModule) -> None:
        self.logger, self.data = logger, data
        self._baselines: dict[str, float] | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._picture_gap = FIRST_PICTURE_GAP_SECONDS
        self._next_picture = time.monotonic() + self._picture_gap
        if trainer.is_global_zero and trainer.global_step == 0:
            self._draw(trainer)

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if trainer.is_global_zero and (
            time.monotonic() >= self._next_picture or trainer.global_step == trainer.max_steps
        ):
            self._draw(trainer)
            self._picture_gap = min(2 * self._picture_gap, LONGEST_PICTURE_GAP_SECONDS)
            self._next_picture = time.monotonic() + self._picture_gap

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero or trainer.sanity_checking:
            return
        if self._baselines is None:
            self._baselines = self.data.baselines(VAL, self.data.num_eval_batches(VAL))
        send_to_loggers(trainer, {f"val/{name}": score for name, score in self._baselines.items()})

    def _draw(self, trainer: Trainer) -> None:
        if preview := preview_of(trainer.lightning_module, self.data, tested=False):  # type: ignore[arg-type]
            self.logger.experiment.add_figure("predictions", draw_preview(preview), trainer.global_step, close=False)
            self.logger.experiment.flush()


def preview_of(model: NeuralProcess, data: TaskDataModule, tested: bool) -> dict[str, Any] | None:
    was_training, data.hides_test = model.training, not tested
    seed_torch(0, "preview", 0, model.device)
    with torch.no_grad():
        preview = data.preview(model.eval().condition)
    model.train(was_training)
    return as_recorded(preview)
