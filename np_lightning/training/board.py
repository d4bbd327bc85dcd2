"""A run's TensorBoard, with its pictures and baselines."""

import textwrap
import warnings
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from np_lightning.data import TaskDataModule
from np_lightning.data.base import VAL
from np_lightning.drawing import as_recorded, draw_preview
from np_lightning.loops.step_log import send_to_loggers
from np_lightning.models import NeuralProcess
from np_lightning.models.conditioned import Conditioned
from np_lightning.records.published import published_level
from np_lightning.runtime.seeding import seed_torch
from np_lightning.training.learning_signs import LEAD
from np_lightning.training.token_drawing import draw_token_maps
from np_lightning.training.token_maps import token_maps

#: The same steps in every run, so that two runs' pictures compare. The first and the last step have one too.
EARLY_PICTURES, PICTURE_INTERVAL = (100, 300, 1000, 3000), 5000
SCORE = "val/log_likelihood"
#: TensorBoard opens the first two groups in the alphabet, which these copies make "overview" and "predictions".
OVERVIEW = {
    "train/loss": "overview/loss",
    SCORE: "overview/validation_score",
    LEAD: "overview/lead_over_swapped_context",
}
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
        lines = (f"{key}: {value}" for key, value in sorted(params.items()))
        self.experiment.add_text("settings", textwrap.indent("\n".join(lines), "    "), 0)  # as code, and not Markdown
        params = {FIRST_COLUMNS.get(key, key): value for key, value in params.items()}
        params |= {key: params[key].rpartition(".")[2] for key in ("Data", "Model") if key in params}
        shown = {key: value if type(value) in (int, float) else str(value) for key, value in params.items()}
        _, row, _ = hparams(shown, {})
        self.experiment.file_writer.add_summary(row)

    def draw_level(self, name: str, score: float, last_step: int) -> None:
        """A line in the charts of the validation score. TensorBoard gives a chart one line for each folder."""
        with SummaryWriter(str(Path(self.log_dir, "references", name)), purge_step=0) as writer:
            # Its charts scale to all but the outlying twentieth of their points, which two ends alone would be.
            for step in sorted({last_step * percent // 100 for percent in range(101)}):
                for tag in (SCORE, OVERVIEW[SCORE]):
                    writer.add_scalar(tag, score, step)

    def finalize(self, status: str) -> None:
        super().finalize(status)
        if self._experiment is not None:
            self._experiment.purge_step = None  # the test reopens the writer, and must not hide the training

    def save(self) -> None:
        """config.yaml stands in for hparams.yaml."""


class Board(Callback):
    """Logs the baselines beside each validation, and pictures of validation tasks at fixed steps."""

    def __init__(self, logger: RunLogger, data: TaskDataModule) -> None:
        self.logger, self.data = logger, data
        self._baselines: dict[str, float] | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step = trainer.global_step
        if trainer.is_global_zero and self._step == 0:
            self._draw(trainer)

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        stepped, self._step = trainer.global_step > self._step, trainer.global_step  # not while gradients accumulate
        is_due = self._step in (*EARLY_PICTURES, trainer.max_steps) or self._step % PICTURE_INTERVAL == 0
        if trainer.is_global_zero and stepped and is_due:
            self._draw(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero or trainer.sanity_checking:
            return
        if self._baselines is None:
            self._baselines = self.data.baselines(VAL, self.data.num_eval_batches(VAL))
            exact = self._baselines.get("exact_gp_joint" if pl_module.joint else "exact_gp")
            for name, level in {"exact_gp": exact, "published": published_level(pl_module, self.data)}.items():
                if level is not None:
                    self.logger.draw_level(name, level, max(trainer.max_steps, trainer.global_step))
        send_to_loggers(trainer, {f"val/{name}": score for name, score in self._baselines.items()})

    def _draw(self, trainer: Any) -> None:
        model, board = trainer.lightning_module, self.logger.experiment
        if preview := preview_of(model, self.data, tested=False):
            board.add_figure("predictions", draw_preview(preview), trainer.global_step, close=False)
        try:
            maps = token_maps(model, self.data)
        except Exception as error:  # a user's variant may answer only its task's own targets
            warnings.warn(f"No attention maps were drawn. Cause: {error!r}", stacklevel=1)
        else:
            if maps and "picture" in maps:
                board.add_figure("predictions/attention", draw_token_maps(maps), trainer.global_step, close=False)
        board.flush()


def preview_of(model: NeuralProcess, data: TaskDataModule, tested: bool) -> dict[str, Any] | None:
    was_training, data.hides_test = model.training, not tested
    seed_torch(0, "preview", 0, model.device)

    def condition(xc: Tensor, yc: Tensor, mask: Tensor | None = None, **extras: Tensor) -> Conditioned:
        return model.condition(xc, yc, mask, **model.extra_inputs.among(extras))  # a baseline reads none of them

    with torch.no_grad():
        model.eval()
        preview = data.preview(condition)
    model.train(was_training)
    return as_recorded(preview)
