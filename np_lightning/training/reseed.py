"""Makes a model's own random draws a function of the step or batch, like the data."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from np_lightning.runtime.seeding import seed_torch


class Reseed(Callback):
    """Torch's generator is not in a checkpoint, so it is set afresh before every batch."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._index = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._index = trainer.global_step * trainer.accumulate_grad_batches

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        seed_torch(self.seed, f"model on rank {trainer.global_rank}", self._index, pl_module.device)
        self._index += 1

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        index = batch_idx * trainer.world_size + trainer.global_rank  # the same batch on any number of devices
        seed_torch(0, f"model on split {dataloader_idx}", index, pl_module.device)

    on_test_batch_start = on_validation_batch_start
