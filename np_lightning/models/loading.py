"""Models from checkpoints."""

from pathlib import Path
from typing import Any

from np_lightning.models.base import NeuralProcess
from np_lightning.models.restoring import restore


def load_model(path_or_name: str | Path) -> NeuralProcess:
    return NeuralProcess.load_from_checkpoint(path_or_name)


def model_from(checkpoint: dict[str, Any]) -> NeuralProcess:
    return restore(checkpoint, NeuralProcess)
