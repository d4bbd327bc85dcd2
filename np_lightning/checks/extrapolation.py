"""Warnings of points that are unlike a model's training, or unlike their own context."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from np_lightning.batch import full_mask, seen_limits
from np_lightning.checks.inputs import InputRules
from np_lightning.distributions.supports import is_real_line
from np_lightning.errors import warn_where
from np_lightning.storage.training_limits import limits_of

#: A checkpoint's ``data``.
TrainedOn = Mapping[str, Any] | None


def warn_if_unlike_training(
    rules: InputRules, trained_on: TrainedOn, role: str, x: Tensor, y: Tensor | None = None
) -> None:
    if rules.units:  # its training inputs span [-2, 2], and the outputs have unit variance
        x_limit, y_limit = 3.0, 10.0 if is_real_line(rules.likelihood.support) else torch.inf
        cause = f"Some {role} points lie far outside the table that the model was trained on."
    elif not rules.scales_from_context and trained_on and (limits := limits_of(trained_on)):
        x_limit, y_limit = torch.inf if rules.translation_equivariant else 1.25 * limits.x, 1.25 * limits.y
        cause = (
            f"This model rescales nothing, and trained on inputs within ±{limits.x:g} and outputs within "
            f"±{limits.y:g}. These data are outside its range. Rescale them, or use the default weights, `kernel`."
        )
    else:
        return
    warn_where((x.abs() > x_limit).any(dim=1), ("task", "input"), cause)
    if y is not None:
        warn_where((y.abs() > y_limit).any(dim=1), ("task", "output"), cause)


def start_of_forecasts(trained_on: TrainedOn, xc: Tensor, mask: Tensor | None) -> Tensor | None:
    """The end of each context, [B, 1], if the model's targets in training always lay after it."""
    if not trained_on or (limits := limits_of(trained_on)) is None or not limits.forecasts_only:
        return None
    return seen_limits(xc, full_mask(xc, mask)[..., None])[1][..., 0]


def warn_if_before(start: Tensor, xt: Tensor, mask: Tensor | None) -> None:
    cause = "This model only forecasts. Do not trust it at or before the context's end: pass --horizon N."
    warn_where(((xt[..., 0] <= start) & full_mask(xt, mask)).any(dim=1), ("task",), cause)


def warn_if_constant(yc: Tensor, mask: Tensor | None) -> None:
    low, high = seen_limits(yc, full_mask(yc, mask)[..., None] & ~yc.isnan())
    cause = "The context's outputs do not vary, so the predicted std is only a guess."
    warn_where((low == high)[:, 0], ("task", "output"), cause)


def warn_if_beyond(low: Tensor, high: Tensor, xt: Tensor, mask: Tensor | None) -> None:
    """For a model that takes its scale from the context, whose inputs span ``low`` to ``high`` [B, 1, dx]."""
    beyond = (((xt - (low + high) / 2).abs() > 1.5 * (high - low)) & full_mask(xt, mask)[..., None]).any(dim=1)
    varies = (high > low)[:, 0]
    cause = "Some targets lie outside the context's range by more than its width. Do not trust those predictions."
    warn_where(beyond & varies, ("task", "input"), cause)
    cause = "An input has one value in the context and another in some targets. Its effect is unknown, and ignored."
    warn_where(beyond & ~varies, ("task", "input"), cause)
