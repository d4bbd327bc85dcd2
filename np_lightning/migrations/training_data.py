"""What the ``data`` entry of an early checkpoint leaves unsaid, from what our DataModules then did."""

from collections.abc import Mapping
from typing import Any


def former_limits(data: Mapping[str, Any]) -> dict[str, Any] | None:
    """The fields of ``TrainingLimits``. None for a class that is not ours."""
    name, arguments = data["class_path"].removeprefix("np_lightning.data."), data["init_args"]
    if name == "GPDataModule":
        return {"x": 2, "y": 4 * arguments.get("signal_std", (0.1, 1.0))[1]}
    if name in ("EMNISTDataModule", "DigitsDataModule", "ImageFolderDataModule", "CelebADataModule"):
        return {"x": 1, "y": 0.5}
    if name in ("WheelDataModule", "WheelHistoryDataModule"):
        return {"x": 1, "y": 50}
    if name == "TableDataModule":
        return {"forecasts_only": arguments.get("context") == "prefix"}
    return None


def left_gaps_out(data: Mapping[str, Any]) -> bool:
    """The earliest tables left out their partly observed rows."""
    is_table = data["class_path"] == "np_lightning.data.TableDataModule"
    return is_table and not data["init_args"].get("partial_rows", False)
