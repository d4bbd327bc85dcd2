"""The callback that keeps a run from being lost or silently wrong."""

import math
import signal
import threading
import time
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from np_lightning.errors import STOP_SIGNALS, RunStopped
from np_lightning.loops.step_log import StepLog
from np_lightning.runtime.lightning_internals import skip_sigterm_broadcast
from np_lightning.storage import checkpoint_format
from np_lightning.storage.checkpoints import AtomicCheckpointIO
from np_lightning.storage.run_folder import RunFolder

#: Steps between two comparisons of the ranks' flags, each of which makes every device wait.
COMPARE_EVERY = 5


class OutOfTime(RunStopped):
    """The run has used the time that it was given, which is no failure."""

    def __init__(self, message: str) -> None:
        super().__init__(message, exit_code=0)


class RunGuard(Callback):
    """Saves ``last.ckpt`` at step boundaries, and stops on a signal, a time limit or a non-finite loss.

    A signal only sets a flag. The ranks compare flags between steps, so none is left waiting for another.

    Args:
        folder: The run's, whose checkpoint it keeps up to date.
        every_seconds: Time between saves.
        run: Facts about the run to store in the checkpoint.
        log: The callback that reads the losses. It must come before this one.
        max_seconds: Training time after which this start stops.
    """

    def __init__(
        self, folder: RunFolder, every_seconds: float, run: dict[str, Any], log: StepLog, max_seconds: float = math.inf
    ) -> None:
        self.folder, self.path, self.run, self.step_log = folder, folder.checkpoint, run, log
        self.every_seconds, self.max_seconds = every_seconds, max_seconds
        self.wall_seconds = self.cpu_seconds = 0.0
        self.saved_step: int | None = None
        self.entries: dict[str, Any] = {}  # more for the checkpoint, for the records that its weights get later
        self.overwrites = False  # whether the same command would discard this run
        self._signals: list[int] = []
        self._waited = False
        self._previous_handlers: dict[int, Any] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        trainer.strategy.checkpoint_io = AtomicCheckpointIO()
        skip_sigterm_broadcast(trainer)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._catch_signals(trainer)
        self._step = self._compared_step = trainer.global_step
        self._clocks = time.monotonic(), time.process_time()
        self._saved_at = self._started_at = time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.global_step == self._step:  # still accumulating gradients
            return
        self._step = trainer.global_step
        self._require_finite_losses()
        if trainer.world_size > 1 and self._step < self._compared_step + COMPARE_EVERY:
            return
        # A run that continued from here would skip this step's validation, so wait one step.
        validates = trainer.enable_validation and (batch_idx + 1) % (trainer.val_check_batch or 1) == 0
        self._waited = self._step == trainer.max_steps or (validates and not self._waited)
        if self._waited:
            return
        self._compared_step, now = self._step, time.monotonic()
        late, due = now - self._started_at >= self.max_seconds, now - self._saved_at >= self.every_seconds
        stop, out_of_time, save = _agree(trainer, self._latest_signal(), late, due)
        if stop or out_of_time or save:
            self._save(trainer)
            saved = f"and saved at step {self._step:,}. {self._again()} to continue."
            if stop:
                raise RunStopped(f"Stopped by {signal.Signals(stop).name} {saved}", 128 + stop)
            if out_of_time:
                raise OutOfTime(f"Stopped by trainer.max_time {saved}")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._catch_signals(trainer)

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if (trainer.world_size == 1 or batch_idx % COMPARE_EVERY == 0) and (
            stop := _agree(trainer, self._latest_signal())[0]
        ):
            message = f"Stopped by {signal.Signals(stop).name} in the test. {self._again()} to finish it."
            raise RunStopped(message, 128 + stop)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        self._previous_handlers = {}

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")
        if isinstance(exception, RunStopped):
            exception.signals = self._signals

    def facts(self) -> dict[str, Any]:
        return {
            **self.run,
            "steps": self.saved_step,
            "train_seconds": self.wall_seconds,
            "cpu_seconds": self.cpu_seconds,
        }

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault(checkpoint_format.KEY, {})["run"] = self.facts() | {"steps": trainer.global_step}
        checkpoint[checkpoint_format.KEY] |= self.entries

    def restore(self, facts: dict[str, Any]) -> None:
        self.saved_step = facts["steps"]
        self.wall_seconds, self.cpu_seconds = facts["train_seconds"], facts["cpu_seconds"]

    def _again(self) -> str:
        return "Run the command again, without --overwrite," if self.overwrites else "Run the same command again"

    def _latest_signal(self) -> int:
        return self._signals[-1] if self._signals else 0

    def _catch_signals(self, trainer: Trainer) -> None:
        def note(number: int, frame: Any) -> None:
            self._signals.append(number)

        if threading.current_thread() is not threading.main_thread():  # which alone may set handlers
            return
        for number in STOP_SIGNALS:
            previous = signal.getsignal(number)
            under_nohup = number.name == "SIGHUP" and previous == signal.SIG_IGN
            if previous is not None and not under_nohup:  # None: a handler that Python could not put back
                signal.signal(number, note)
                if number != signal.SIGTERM:  # whose handler Lightning puts back when it tears down
                    self._previous_handlers[number] = previous
        if trainer.received_sigterm:  # it came while the run was being set up
            self._signals.append(signal.SIGTERM)

    def _require_finite_losses(self) -> None:
        if self.step_log.first_bad_step is not None:
            raise self._diverged(f"The loss is not finite at step {self.step_log.first_bad_step:,}.")

    def _diverged(self, cause: str) -> RunStopped:
        kept = f"{self.path} keeps step {self.saved_step:,}." if self.saved_step else "No step had been saved yet."
        return RunStopped(f"{cause} {kept} Check the data, lower --recipe.lr, or set --trainer.gradient_clip_val.")

    def _save(self, trainer: Trainer) -> None:
        self.step_log.read_losses(trainer)
        self._require_finite_losses()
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
        if trainer.is_global_zero:
            self.folder.drop_outdated_weights()
        self.saved_step = trainer.global_step


def _agree(trainer: Trainer, *flags: int) -> list[int]:
    """The largest value of each flag on any rank."""
    if trainer.world_size == 1:
        return list(flags)
    gathered = torch.tensor(flags, dtype=torch.int32, device=trainer.strategy.root_device)
    return trainer.strategy.reduce(gathered, reduce_op="max").tolist()
