"""What training sends to the Trainer's loggers, whichever they are."""

import time
from dataclasses import asdict
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from np_lightning.runtime.precision import scaler_still_applied
from np_lightning.storage.checkpoint_format import spec_of


class StepLog(Callback):
    """Logs the mean loss, learning rate, gradient norm and speed every ``log_every_n_steps``, and a final score.

    In between, the losses stay on the device: reading one would make the CPU wait for it.

    Args:
        settings: The hyperparameters to log. By default the model's, the recipe's and the data's.
    """

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings = settings
        self.mean_loss = float("nan")  # of the steps that were last read
        self.first_bad_step: int | None = None  # whose loss was not finite
        self._losses: list[Tensor] = []

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step = self._logged_step = trainer.global_step
        self._logged_at, self._gradient_norm = time.monotonic(), float("nan")
        for logger in trainer.loggers:
            logger.log_hyperparams(self.settings or _own_settings(trainer, pl_module))

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Any) -> None:
        if is_log_step(trainer, trainer.global_step + 1):
            gradients = [weight.grad for weight in pl_module.parameters() if weight.grad is not None]
            scaler = scaler_still_applied(trainer, optimizer)
            scale = scaler.get_scale() if scaler else 1
            self._gradient_norm = torch.nn.utils.get_total_norm(gradients).item() / scale

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if outputs and trainer.log_every_n_steps:  # type: ignore[attr-defined]
            self._losses.append(outputs["loss"].detach())
        stepped, self._step = trainer.global_step > self._step, trainer.global_step
        if self._step == trainer.max_steps:
            trainer.should_stop = True  # which makes Lightning validate the last step, wherever it falls
        if not (stepped and is_log_step(trainer, self._step)):
            return
        self.read_losses(trainer)
        now = time.monotonic()
        scalars = {
            "train/loss": self.mean_loss,
            "train/learning_rate": trainer.optimizers[0].param_groups[-1]["lr"],
            "train/gradient_norm": self._gradient_norm,
            "train/steps_per_second": (self._step - self._logged_step) / max(now - self._logged_at, 1e-9),
        }
        self._logged_step, self._logged_at = self._step, now
        send_to_loggers(trainer, scalars)
        # For callbacks that monitor it, and for Lightning's progress bar.
        pl_module.log("train/loss", self.mean_loss, logger=False, prog_bar=True)

    def read_losses(self, trainer: Trainer) -> None:
        """Every rank must call it."""
        if not self._losses:
            return
        accumulated = trainer.accumulate_grad_batches  # Lightning has divided each loss by it
        losses = accumulated * trainer.strategy.reduce(torch.stack(self._losses).float(), reduce_op="mean").cpu()
        self._losses = []
        self.mean_loss = losses.mean().item()
        if self.first_bad_step is None and len(bad := (~losses.isfinite()).nonzero()):
            self.first_bad_step = trainer.global_step - (len(losses) - 1 - int(bad[0])) // accumulated


def is_log_step(trainer: Trainer, step: int) -> bool:
    every = trainer.log_every_n_steps  # type: ignore[attr-defined]
    return bool(every) and (step % every == 0 or step == trainer.max_steps)


def send_to_loggers(trainer: Trainer, scalars: dict[str, float]) -> None:
    """At once, and at the number of finished steps. ``self.log`` would wait, and a stopped run would lose it."""
    for logger in trainer.loggers:
        logger.log_metrics(scalars, trainer.global_step)
        logger.save()


def _own_settings(trainer: Trainer, model: Any) -> dict[str, Any]:
    settings = {f"recipe.{name}": value for name, value in asdict(model.recipe).items()}
    for section, module in {"model": model, "data": getattr(trainer, "datamodule", None)}.items():
        if module is not None:
            spec = spec_of(module)
            settings |= {section: spec["class_path"]} | {f"{section}.{k}": v for k, v in spec["init_args"].items()}
    return settings
