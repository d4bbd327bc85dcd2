"""Progress on the console."""

from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from np_lightning.loops.step_log import StepLog, is_log_step
from np_lightning.runtime.progress import progress_bar


class StepProgress(ProgressBar):
    """One bar for the whole run, with the time left."""

    def __init__(self, log: StepLog | None = None) -> None:
        super().__init__()
        self.step_log = log
        self._bar: tqdm | None = None
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Training", trainer.max_steps, "step", trainer.global_step)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *args: Any) -> None:
        if self._bar is None:
            return
        if self.step_log and is_log_step(trainer, trainer.global_step):
            scores = getattr(pl_module, "scores", {})
            latest = "".join(f", {split} {values['log_likelihood']:.3f}" for split, values in scores.items())
            self._bar.set_postfix_str(f"loss {self.step_log.mean_loss:.3f}{latest}", refresh=False)
        self._bar.update(trainer.global_step - self._bar.n)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Testing", int(sum(trainer.num_test_batches)), "batch")

    def on_test_batch_end(self, *args: Any, **kwargs: Any) -> None:
        if self._bar is not None:
            self._bar.update()

    def on_train_end(self, *args: Any, **kwargs: Any) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    on_test_end = on_exception = on_train_end

    def _open(self, title: str, total: int, unit: str, initial: int = 0) -> None:
        self._bar = progress_bar(title, total, unit, initial) if self._enabled else None
