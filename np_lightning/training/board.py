"""What a run writes to TensorBoard."""

import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from torch.utils.tensorboard.summary import hparams

from np_lightning.data import TaskDataModule
from np_lightning.data.base import VAL
from np_lightning.models import NeuralProcess
from np_lightning.plots import draw_preview
from np_lightning.seeding import seed_torch
from np_lightning.training.guard import RunGuard, is_log_step

FIRST_PICTURE_GAP_SECONDS, LONGEST_PICTURE_GAP_SECONDS = 20.0, 600.0


class RunLogger(TensorBoardLogger):
    """Writes events straight into the run folder, and hides those that a killed run wrote after its last save."""

    def __init__(self, run_dir: Path) -> None:
        super().__init__(run_dir, name="", version="", default_hp_metric=False, purge_step=0)

    def resume_after(self, step: int) -> None:
        self._kwargs["purge_step"] = step + 1

    def finalize(self, status: str) -> None:
        super().finalize(status)
        if self._experiment is not None:
            self._experiment.purge_step = None  # the test reopens the writer, and must not hide the training

    def save(self) -> None:
        """config.yaml stands in for hparams.yaml."""


class Board(Callback):
    """Logs the loss, learning rate and speed every ``log_every_n_steps``, and pictures at growing intervals."""

    def __init__(self, guard: RunGuard, data: TaskDataModule, settings: dict[str, Any]) -> None:
        self.guard, self.data, self.settings = guard, data, settings
        self._baselines: dict[str, float] | None = None
        guard.after_step = self._log_step

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step, self._time = trainer.global_step, time.monotonic()
        self._picture_gap = FIRST_PICTURE_GAP_SECONDS
        self._next_picture = self._time + self._picture_gap
        if trainer.is_global_zero and trainer.global_step == 0:
            # Lightning's log_hyperparams would also plot a made-up score at step 0.
            given = {key: value for key, value in self.settings.items() if value is not None}
            shown = {key: value if isinstance(value, int | float) else str(value) for key, value in given.items()}
            for summary in hparams(shown, {"val/log_likelihood": None}):
                _writer(trainer).file_writer.add_summary(summary)
            self._draw(trainer)

    def _log_step(self, trainer: Trainer) -> None:
        step = trainer.global_step
        if not trainer.is_global_zero:
            return
        now = time.monotonic()
        if is_log_step(trainer):
            scalars = {
                "train/loss": self.guard.mean_loss,
                "train/learning_rate": trainer.optimizers[0].param_groups[-1]["lr"],
                "train/steps_per_second": (step - self._step) / (now - self._time),
            }
            for tag, value in scalars.items():
                _writer(trainer).add_scalar(tag, value, step)
            self._step, self._time = step, now
        if now >= self._next_picture or step == trainer.max_steps:
            self._draw(trainer)
            self._picture_gap = min(2 * self._picture_gap, LONGEST_PICTURE_GAP_SECONDS)
            self._next_picture = time.monotonic() + self._picture_gap

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero or trainer.sanity_checking:
            return
        if self._baselines is None:
            self._baselines = self.data.baselines(VAL, self.data.num_eval_batches(VAL))
        for name, score in self._baselines.items():
            _writer(trainer).add_scalar(f"val/{name}", score, trainer.global_step)

    def _draw(self, trainer: Trainer) -> None:
        if preview := preview_of(trainer.lightning_module, self.data):  # type: ignore[arg-type]
            _writer(trainer).add_figure("predictions", draw_preview(preview), trainer.global_step, close=False)
            _writer(trainer).flush()


def preview_of(model: NeuralProcess, data: TaskDataModule) -> dict[str, Any] | None:
    was_training = model.training
    seed_torch(0, "preview", 0, model.device)
    with torch.no_grad():
        preview = data.preview(model.eval().condition)
    model.train(was_training)
    return preview


def _writer(trainer: Trainer) -> Any:
    return trainer.loggers[0].experiment  # type: ignore[attr-defined]
