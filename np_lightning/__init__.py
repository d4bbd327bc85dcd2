"""Neural Processes in PyTorch Lightning."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from np_lightning.models import NeuralProcess

__version__ = "0.1.0"
__all__ = ["load"]


def load(path_or_name: str | Path) -> NeuralProcess:
    """Load a checkpoint, or shipped weights such as ``"isanp-gp"``, on the CPU and in eval mode."""
    # Importing torch and Lightning takes seconds, which `np-lightning --help` must not pay.
    from np_lightning.models.loading import load_model

    return load_model(path_or_name)
