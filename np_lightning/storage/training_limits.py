"""What a model has met in training, which its checkpoint keeps beside the data's class and arguments."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from lightning.pytorch import LightningDataModule

from np_lightning.migrations.training_data import former_limits, left_gaps_out
from np_lightning.storage.checkpoint_format import class_path_of, subclasses


class TrainingLimits(NamedTuple):
    """The largest sizes of inputs and outputs in training, and whether targets only ever follow the context."""

    x: float = math.inf
    y: float = math.inf
    forecasts_only: bool = False


def may_have_gaps(data: Mapping[str, Any]) -> bool:
    """Whether a checkpoint's ``data`` may have had partly observed points."""
    return data.get("has_gaps", not left_gaps_out(data))


def limits_of(data: Mapping[str, Any]) -> TrainingLimits | None:
    """From a checkpoint's ``data``."""
    if limits := data.get("limits") or former_limits(data):
        return TrainingLimits(**limits)
    for cls in subclasses(LightningDataModule):  # a user's own class can still say, if it is imported
        if class_path_of(cls) == data["class_path"] and hasattr(cls, "training_limits"):
            return cls.training_limits(data["init_args"])
    return None
