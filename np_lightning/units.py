"""The scaling between a user's units and the numbers that a model was trained on."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from np_lightning.distributions.supports import is_real_line


class Units(NamedTuple):
    """standard = (value - shift) / scale, for each column. Plain lists, so that a checkpoint can hold them."""

    x_shift: list[float]
    x_scale: list[float]
    y_shift: list[float]
    y_scale: list[float]
    #: Where the table has categories: each input column's labels, or None for numbers. ``Encoding`` makes them inputs.
    x_levels: list[list[str] | None] | None = None

    # In float64: float32 cannot tell two timestamps a minute apart.
    def standard_x(self, x: Tensor) -> Tensor:
        return (x.double() - _like(self.x_shift, x)) / _like(self.x_scale, x)

    def standard_y(self, y: Tensor) -> Tensor:
        return (y.double() - _like(self.y_shift, y)) / _like(self.y_scale, y)

    def y_map(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """The shift and scale, in the dtype of ``like``."""
        return like.new_tensor(self.y_shift), like.new_tensor(self.y_scale)


def agree_on_units(model: Any, data: Any, training: bool) -> None:
    """Training takes the data's units, or its lack of any. Afterwards any table is standardised with those.

    Counts, classes and amounts stay as they are, since a shift or a scale would move them out of their support.
    """
    of_data = getattr(data, "units", None)
    if training or model.units is None:
        if of_data is not None:
            data.units = _units_for(model, data)
        model.units = getattr(data, "units", None)
    elif of_data is not None:
        data.units = model.units


def _units_for(model: Any, data: Any) -> Units:
    """The data remembers the units that it gave up, for a later model of real numbers."""
    unscaled, given_up = getattr(data, "_units_swapped", (None, None))
    own = cast(Units, given_up if data.units == unscaled else data.units)
    if is_real_line(model.output_likelihood.support):
        return own
    unscaled = own._replace(y_shift=[0.0] * len(own.y_shift), y_scale=[1.0] * len(own.y_scale))
    data._units_swapped = unscaled, own
    return unscaled


def _like(values: list[float], points: Tensor) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, device=points.device)
