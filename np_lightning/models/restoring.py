"""Putting what a checkpoint holds back into a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from np_lightning.errors import UsageError
from np_lightning.storage import checkpoint_format
from np_lightning.storage.units import Units

if TYPE_CHECKING:
    from np_lightning.models.base import NeuralProcess


def restore(checkpoint: dict[str, Any], base: type[NeuralProcess]) -> NeuralProcess:
    spec = checkpoint[checkpoint_format.KEY]["model"]
    cls = checkpoint_format.imported_class(spec["class_path"], base)
    try:
        model = cls(**spec["init_args"])
    except TypeError as error:
        raise UsageError(f"The checkpoint's settings do not fit {cls.__name__}: {error}") from error
    load_weights(model, checkpoint)
    model.trained_on = checkpoint[checkpoint_format.KEY].get("data")
    return model.eval()


def load_weights(model: NeuralProcess, checkpoint: dict[str, Any]) -> None:
    saved, wanted = (
        {name: list(tensor.shape) for name, tensor in weights.items()}
        for weights in (checkpoint["state_dict"], model.state_dict())
    )
    for name in {**wanted, **saved}:
        if saved.get(name) != wanted.get(name):
            raise UsageError(
                f"The checkpoint has other dimensions than this {type(model).__name__}: {name} is "
                f"{saved.get(name, 'absent')} in the checkpoint and {wanted.get(name, 'absent')} in the model."
            )
    model.load_state_dict(checkpoint["state_dict"])
    units = checkpoint[checkpoint_format.KEY].get("units")
    model.units = Units(**units) if units else None
