"""The scaling between a user's units and the numbers that a model was trained on."""

from typing import NamedTuple

import torch
from torch import Tensor


class Units(NamedTuple):
    """standard = (value - shift) / scale, for each column. Plain lists, so that a checkpoint can hold them."""

    x_shift: list[float]
    x_scale: list[float]
    y_shift: list[float]
    y_scale: list[float]
    #: Where the table has categories: each input column's labels, or None for numbers. ``Encoding`` makes them inputs.
    x_levels: list[list[str] | None] | None = None
    #: For each output, whether it varies in proportion to its task's size. None if none does.
    y_proportional: list[bool] | None = None

    # In float64: float32 cannot tell two timestamps a minute apart.
    def standard_x(self, x: Tensor) -> Tensor:
        return (x.double() - _like(self.x_shift, x)) / _like(self.x_scale, x)

    def standard_y(self, y: Tensor) -> Tensor:
        return (y.double() - _like(self.y_shift, y)) / _like(self.y_scale, y)

    def y_map(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """The shift and scale, in the dtype of ``like``."""
        return like.new_tensor(self.y_shift), like.new_tensor(self.y_scale)


def _like(values: list[float], points: Tensor) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, device=points.device)
