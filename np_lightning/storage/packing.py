"""A model inside a pickle. As a checkpoint, it names no class but by its public name, and so outlasts a release."""

from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import nn

from np_lightning.errors import UsageError
from np_lightning.storage.restoring import checkpoint_of, restore

#: Attributes that change no prediction.
MODES = ("training", "compiled", "recomputed")


def packed(model: Any) -> Any:
    """One of our models as a checkpoint. Anything that a checkpoint would not bring back whole stays as it is."""
    if not type(model).__module__.startswith("np_lightning.models."):
        return model
    try:
        checkpoint = checkpoint_of(model) | {"dtype": model.dtype}
        return checkpoint if _parts(unpacked(checkpoint)) == _parts(model) else model
    except UsageError:  # it has other weights than its arguments make
        return model


def unpacked(model: Any) -> Any:
    if not isinstance(model, dict):
        return model
    with torch.random.fork_rng(devices=[]):  # initialising the layers would move the caller's generator
        restored = restore(model, LightningModule).requires_grad_(False)
    if (dtype := model.get("dtype", restored.dtype)) != restored.dtype:
        restored.to(dtype).load_state_dict(model["state_dict"])
    return restored


def _parts(model: nn.Module) -> list[tuple]:
    """What a user may have changed since the constructor ran: a layer, one of its settings, or its hooks."""
    return [
        (name, type(part), _settings(part), len(part._forward_pre_hooks), len(part._forward_hooks))
        for name, part in model.named_modules()
    ]


def _settings(part: nn.Module) -> dict[str, Any]:
    public = {name: value for name, value in vars(part).items() if not name.startswith("_") and name not in MODES}
    return {name: value for name, value in public.items() if isinstance(value, int | float | str)}
