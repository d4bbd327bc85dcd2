"""The model that predicts: loaded once."""

from functools import lru_cache
from pathlib import Path

import torch

from np_lightning.models.base import NeuralProcess
from np_lightning.storage import checkpoint_format
from np_lightning.storage.restoring import restore

DEFAULT_WEIGHTS = "kernel"

Weights = str | Path | NeuralProcess


def shared_model(model: Weights, device: str = "cpu") -> NeuralProcess:
    """Loading takes longer than predicting, so the same weights are loaded once. An instance stays on its device."""
    if isinstance(model, NeuralProcess):
        return model
    path = checkpoint_format.locate_finished(model).resolve()
    return _loaded(path, path.stat().st_mtime_ns, device)


@lru_cache(maxsize=4)
def _loaded(path: Path, modified: int, device: str) -> NeuralProcess:
    with torch.random.fork_rng(devices=[]):  # initialising the layers would move the caller's generator
        return restore(checkpoint_format.read(path), NeuralProcess).requires_grad_(False).to(device)
