"""What a model has met in training, which its checkpoint keeps beside the data's class and arguments."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from lightning.pytorch import LightningDataModule

from np_lightning.storage.checkpoint_format import class_path_of, subclasses


class TrainingLimits(NamedTuple):
    """The largest sizes of inputs and outputs in training, and whether targets only ever follow the context."""

    x: float = math.inf
    y: float = math.inf
    forecasts_only: bool = False


def may_have_gaps(data: Mapping[str, Any]) -> bool:
    """Whether a checkpoint's ``data`` may have had partly observed points. The earliest tables left them out."""
    is_table = data["class_path"] == "np_lightning.data.TableDataModule"
    return data.get("has_gaps", not is_table or data["init_args"].get("partial_rows", False))


def limits_of(data: Mapping[str, Any]) -> TrainingLimits | None:
    """From a checkpoint's ``data``. Where that is too old to hold them, they are what our DataModules then had."""
    if "limits" in data:
        return TrainingLimits(**data["limits"])
    name, arguments = data["class_path"].removeprefix("np_lightning.data."), data["init_args"]
    if name == "GPDataModule":
        return TrainingLimits(2, 4 * arguments.get("signal_std", (0.1, 1.0))[1])
    if name in ("EMNISTDataModule", "DigitsDataModule", "ImageFolderDataModule", "CelebADataModule"):
        return TrainingLimits(1, 0.5)
    if name in ("WheelDataModule", "WheelHistoryDataModule"):
        return TrainingLimits(1, 50)
    if name == "TableDataModule":
        return TrainingLimits(forecasts_only=arguments.get("context") == "prefix")
    for cls in subclasses(LightningDataModule):  # a user's own class can still say, if it is imported
        if class_path_of(cls) == data["class_path"] and hasattr(cls, "training_limits"):
            return cls.training_limits(arguments)
    return None
