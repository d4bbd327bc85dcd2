"""The scaling between a user's units and the numbers that a model was trained on."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Units(NamedTuple):
    """standard = (value - shift) / scale, for each column. Plain lists, so that a checkpoint can hold them."""

    x_shift: list[float]
    x_scale: list[float]
    y_shift: list[float]
    y_scale: list[float]

    # In float64: float32 cannot tell two timestamps a minute apart.
    def standard_x(self, x: Tensor) -> Tensor:
        return (x.double() - _like(self.x_shift, x)) / _like(self.x_scale, x)

    def standard_y(self, y: Tensor) -> Tensor:
        return (y.double() - _like(self.y_shift, y)) / _like(self.y_scale, y)

    def y_map(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """The shift and scale, in the dtype of ``like``."""
        return like.new_tensor(self.y_shift), like.new_tensor(self.y_scale)


def agree_on_units(model: Any, data: Any, training: bool) -> None:
    """Training takes the data's units, or its lack of any. Afterwards any table is standardised with those."""
    of_data = getattr(data, "units", None)
    if training or model.units is None:
        model.units = of_data
    elif of_data is not None:
        data.units = model.units


def _like(values: list[float], points: Tensor) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, device=points.device)
