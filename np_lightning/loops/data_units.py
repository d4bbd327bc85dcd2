"""What a model takes from its DataModule: a table's units, and in training its description."""

from typing import Any, cast

from np_lightning.distributions.supports import is_real_line
from np_lightning.storage.checkpoint_format import spec_of_data
from np_lightning.storage.units import Units


def agree_with_data(model: Any, data: Any, training: bool) -> None:
    """Training takes the data's units, or its lack of any. Afterwards any table is standardised with those.

    Counts, classes and amounts stay as they are, since a shift or a scale would move them out of their support.
    """
    if training:
        model.remember_training(spec_of_data(data))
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
