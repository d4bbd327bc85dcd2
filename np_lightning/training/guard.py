"""The callback that keeps a run from being lost or silently wrong."""

import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from np_lightning import checkpoint_format
from np_lightning.training.checkpoints import AtomicCheckpointIO

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class RunStopped(Exception):
    """All ranks have agreed to end the run early."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class RunGuard(Callback):
    """Saves ``last.ckpt`` at step boundaries, and stops on a signal or a non-finite loss.

    A signal only sets a flag. The ranks compare flags after each step, so none is left waiting for another.

    Args:
        path: The checkpoint to keep up to date.
        every_seconds: Time between saves.
        run: Facts about the run to store in the checkpoint.
    """

    def __init__(self, path: Path, every_seconds: float, run: dict[str, Any]) -> None:
        self.path, self.every_seconds, self.run = path, every_seconds, run
        self.mean_loss = float("nan")  # over the steps before the latest check
        self.wall_seconds = self.cpu_seconds = 0.0
        self.saved_step: int | None = None
        self._losses: list[Tensor] = []
        self._signal = 0
        self._waited = False
        #: Called after each step's check of the losses, and before a save that may end the run.
        self.after_step: Callable[[Trainer], None] = lambda trainer: None
        self._previous_handlers: dict[int, Any] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        trainer.strategy.checkpoint_io = AtomicCheckpointIO()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._catch_signals(trainer)
        self._step = trainer.global_step
        self._clocks = time.monotonic(), time.process_time()
        self._saved_at = time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._losses.append(outputs["loss"].detach())
        if trainer.global_step == self._step:  # still accumulating gradients
            return
        self._step = trainer.global_step
        if self._step == trainer.max_steps:
            trainer.should_stop = True  # which makes Lightning validate the last step too
        if is_log_step(trainer):
            self._check_losses(trainer)
        self.after_step(trainer)
        # A run that continued from here would skip this step's validation, so wait one step.
        validates = trainer.enable_validation and (batch_idx + 1) % (trainer.val_check_batch or 1) == 0
        self._waited = self._step == trainer.max_steps or (validates and not self._waited)
        if self._waited:
            return
        stop, save = _agree(trainer, self._signal, time.monotonic() - self._saved_at >= self.every_seconds)
        if stop or save:
            self._save(trainer)
        if stop:
            raise RunStopped(
                f"Stopped by {signal.Signals(stop).name} and saved at step {self._step:,}. "
                "Run the same command again to continue.",
                128 + stop,
            )

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._catch_signals(trainer)

    def on_test_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if stop := _agree(trainer, self._signal)[0]:
            message = f"Stopped by {signal.Signals(stop).name} in the test. Run the same command again to finish it."
            raise RunStopped(message, 128 + stop)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        self._previous_handlers = {}

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")

    def facts(self) -> dict[str, Any]:
        return {
            **self.run,
            "steps": self.saved_step,
            "train_seconds": self.wall_seconds,
            "cpu_seconds": self.cpu_seconds,
        }

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault(checkpoint_format.KEY, {})["run"] = self.facts() | {"steps": trainer.global_step}

    def restore(self, facts: dict[str, Any]) -> None:
        self.saved_step = facts["steps"]
        self.wall_seconds, self.cpu_seconds = facts["train_seconds"], facts["cpu_seconds"]

    def _catch_signals(self, trainer: Trainer) -> None:
        def note(number: int, frame: Any) -> None:
            self._signal = number

        if threading.current_thread() is threading.main_thread():
            # Lightning puts its own SIGTERM handler back when it tears down.
            self._previous_handlers = {signal.SIGINT: signal.getsignal(signal.SIGINT)}
            for number in STOP_SIGNALS:
                signal.signal(number, note)
        if trainer.received_sigterm:  # it came while the run was being set up
            self._signal = signal.SIGTERM

    def _check_losses(self, trainer: Trainer) -> None:
        if not self._losses:
            return
        losses = trainer.strategy.reduce(torch.stack(self._losses).float(), reduce_op="mean")
        self._losses = []
        if len(bad := (~losses.isfinite()).nonzero()):
            step = trainer.global_step - (len(losses) - 1 - int(bad[0])) // trainer.accumulate_grad_batches
            raise self._diverged(f"The loss is not finite at step {step:,}.")
        self.mean_loss = losses.mean().item()

    def _diverged(self, cause: str) -> RunStopped:
        kept = f"{self.path} keeps step {self.saved_step:,}." if self.saved_step else "No step had been saved yet."
        return RunStopped(f"{cause} {kept} Check the data, lower --recipe.lr, or set --trainer.gradient_clip_val.")

    def _save(self, trainer: Trainer) -> None:
        self._check_losses(trainer)
        # A finite loss can still have had a non-finite gradient.
        if not torch.stack([weight.isfinite().all() for weight in trainer.lightning_module.parameters()]).all():
            raise self._diverged(f"The weights are not finite after step {trainer.global_step:,}.")
        wall, cpu = time.monotonic(), time.process_time()
        self.wall_seconds += wall - self._clocks[0]
        self.cpu_seconds += cpu - self._clocks[1]
        self._clocks, self._saved_at = (wall, cpu), wall
        try:
            if trainer.is_global_zero and trainer.logger:
                trainer.logger.experiment.flush()  # type: ignore[attr-defined]
            trainer.save_checkpoint(self.path, weights_only=False)
        except OSError as error:
            message = f"Could not save {self.path}: {error.strerror}. The previous checkpoint, if any, is intact."
            raise RunStopped(message) from error
        self.saved_step = trainer.global_step


def is_log_step(trainer: Trainer) -> bool:
    every = trainer.log_every_n_steps  # type: ignore[attr-defined]
    return trainer.global_step % every == 0 or trainer.global_step == trainer.max_steps


def _agree(trainer: Trainer, *flags: int) -> list[int]:
    """The largest value of each flag on any rank."""
    if trainer.world_size == 1:
        return list(flags)
    gathered = torch.tensor(flags, dtype=torch.int32, device=trainer.strategy.root_device)
    return trainer.strategy.reduce(gathered, reduce_op="max").tolist()
