"""Keeping the weights that validated best, for data that a model can overfit."""

import math
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer


class KeepBest(Callback):
    """The best weights travel inside last.ckpt, so a continued run chooses as an unbroken one would."""

    def __init__(self) -> None:
        self.best: dict[str, Any] = {"score": -math.inf}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        score = trainer.callback_metrics["val/log_likelihood"].item()
        if score > self.best["score"] and not trainer.sanity_checking:
            weights = {name: tensor.detach().cpu().clone() for name, tensor in pl_module.state_dict().items()}
            self.best = {"score": score, "step": trainer.global_step, "weights": weights}

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict
