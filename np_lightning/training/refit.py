"""After its test, a table's model learns what was held out, to serve at every station and on the latest dates."""

import time

import torch
from lightning.pytorch import Trainer

from np_lightning.data import TableDataModule
from np_lightning.data.base import TRAIN, VAL
from np_lightning.data.table import MAX_TASK_HASHES, TEST
from np_lightning.models import NeuralProcess, PooledNP
from np_lightning.runtime.seeding import seed_torch
from np_lightning.storage import checkpoint_format
from np_lightning.storage.checkpoints import write_checkpoint
from np_lightning.storage.run_folder import RunFolder


def refit(
    model: NeuralProcess, data: TableDataModule, steps: int, trainer: Trainer, folder: RunFolder
) -> dict[str, float]:
    """Goes on from the tested weights, on one device, and writes final.ckpt. Returns the facts for the record.

    It saves nothing on the way. The record is written after it, so a run that is stopped here does it again.
    """
    started, whole, device = time.process_time(), data.on_all_rows(), trainer.strategy.root_device
    model.to(device).train()
    if isinstance(model, PooledNP):
        model.adapt(whole.survey())
    optimizer, schedule = model.recipe.build(model, steps)
    for step in range(steps):
        seed_torch(data.seed, "refit", step, device)
        optimizer.zero_grad()
        model.loss(model.transfer_batch_to_device(whole.batch(TRAIN, step), device, 0)).backward()
        largest = trainer.gradient_clip_val or torch.inf
        if torch.nn.utils.clip_grad_norm_(model.parameters(), largest).isfinite():
            optimizer.step()
            schedule.step()
    entry = checkpoint_format.read(folder.checkpoint)[checkpoint_format.KEY]
    entry |= {"refitted": True, "trained_tasks": data.task_hashes(TRAIN, VAL, TEST)[:MAX_TASK_HASHES]}
    write_checkpoint({checkpoint_format.KEY: entry, "state_dict": model.cpu().state_dict()}, folder.final)
    return {"steps": steps, "cpu_seconds": time.process_time() - started}
