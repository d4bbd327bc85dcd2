"""Checks on the tensors that callers hand to a model, and warnings where they are unlike its training."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from np_lightning.batch import Batch, full_mask, observed_values, seen_limits, zero_padding
from np_lightning.distributions.supports import is_real_line, require_inside
from np_lightning.errors import UsageError, warn_where
from np_lightning.runtime.devices import float64_device
from np_lightning.storage.checkpoint_format import init_parameters
from np_lightning.storage.training_limits import TrainingLimits, limits_of

if TYPE_CHECKING:
    from np_lightning.models.base import NeuralProcess


def checked_context(
    model: NeuralProcess, xc: Tensor, yc: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    given = xc.shape[-1] if isinstance(xc, Tensor) and xc.ndim == 3 else 0
    if model.scales_from_context and given > model.dim_x:
        raise UsageError(
            f"xc has {given} inputs, and this model takes at most {model.dim_x}. "
            "Train one on your data with `np-lightning fit --config configs/table.yaml`."
        )
    fewer = not model.units and model.takes_inputs(given)
    _check_shape("xc", xc, "[B, N, dx]", given if fewer else len(model.units.x_shift) if model.units else model.dim_x)
    _check_shape("yc", yc, "[B, N, dy]", model.dim_y)
    if yc.shape[:2] != xc.shape[:2]:
        raise UsageError(f"yc must hold the tasks and points of xc, {list(xc.shape[:2])}, got {list(yc.shape[:2])}.")
    mask = _checked_mask(model, mask, "xc", xc)
    if mask is not None and not mask.any(dim=1).all():
        raise UsageError("mask leaves a task with an empty context. Every task needs at least one point.")
    xc, yc = _cast(model, "xc", xc, mask), _cast(model, "yc", yc, mask)
    if model.scales_from_context and not (full_mask(yc, mask)[..., None] & ~yc.isnan()).any(dim=1).all():
        raise UsageError("yc has a task in which an output is never observed, so nothing tells its scale.")
    return xc, yc, mask


def checked_update(
    model: NeuralProcess, x: Tensor, y: Tensor, mask: Tensor | None, num_tasks: int, num_inputs: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Points that join a context. Unlike a context, they may leave a task without any."""
    _check_shape("x", x, "[B, N, dx]", num_inputs)
    _check_shape("y", y, "[B, N, dy]", model.dim_y)
    if len(x) != num_tasks:
        raise UsageError(f"x must hold the context's {num_tasks} tasks, got {len(x)}.")
    if y.shape[:2] != x.shape[:2]:
        raise UsageError(f"y must hold the tasks and points of x, {list(x.shape[:2])}, got {list(y.shape[:2])}.")
    mask = _checked_mask(model, mask, "x", x)
    return _cast(model, "xc", x, mask), _cast(model, "yc", y, mask), mask


def checked_targets(
    model: NeuralProcess, xt: Tensor, mask: Tensor | None, num_tasks: int, num_inputs: int
) -> tuple[Tensor, Tensor | None]:
    _check_shape("xt", xt, "[B, M, dx]", num_inputs)
    if len(xt) != num_tasks:
        raise UsageError(f"xt must hold the context's {num_tasks} tasks, got {len(xt)}.")
    mask = _checked_mask(model, mask, "xt", xt)
    return _cast(model, "xt", xt, mask), mask


def check_values(model: NeuralProcess, batch: Batch) -> None:
    """Of a batch for training or scoring, so that what would make the loss NaN is named."""
    masks = (batch.context_mask, batch.context_mask, batch.target_mask, batch.target_mask)
    for name, mask in zip(("xc", "yc", "xt", "yt"), masks, strict=True):
        _check_points(model, name, getattr(batch, name), mask)


def _check_points(model: NeuralProcess, name: str, points: Tensor, mask: Tensor | None) -> None:
    if name in ("yc", "yt") and not is_real_line(support := model.output_likelihood.support):
        owner = f"the likelihood {model.output_likelihood}"
        require_inside(support, points, observed_values(points, mask), name, owner)
    points = zero_padding(points, mask)
    if points.isfinite().all():
        return
    if name in ("xc", "xt") or points.isinf().any():
        raise UsageError(f"{name} holds NaN or infinite values. Leave those points out, or mask them.")
    if name == "yt" or model.accepts_missing:
        return
    remedy = "Leave those points out, or mask them."
    if model.hparams.get("accepts_missing"):  # it has learned no gaps, but leaves out a point with nothing observed
        if (points.isnan() == points[..., :1].isnan()).all():
            return
        remedy += " Or train it on a table that has partly observed rows."
    elif "accepts_missing" in init_parameters(type(model)):
        remedy += " Or train it with accepts_missing=True, as fit does for a DataModule with has_gaps = True."
    raise UsageError(f"yc holds NaN, which this {type(model).__name__} cannot read. {remedy}")


def training_limits(model: NeuralProcess) -> TrainingLimits | None:
    return limits_of(model.trained_on) if model.trained_on else None


def warn_if_unlike_training(model: NeuralProcess, role: str, x: Tensor, y: Tensor | None = None) -> None:
    if model.units:  # its training inputs span [-2, 2], and the outputs have unit variance
        x_limit, y_limit = 3.0, 10.0 if is_real_line(model.output_likelihood.support) else torch.inf
        cause = f"Some {role} points lie far outside the table that the model was trained on."
    elif not model.scales_from_context and (limits := training_limits(model)):
        x_limit, y_limit = torch.inf if model.follows_context else 1.25 * limits.x, 1.25 * limits.y
        cause = (
            f"This model rescales nothing, and trained on inputs within ±{limits.x:g} and outputs within "
            f"±{limits.y:g}. These data are outside its range. Rescale them, or use the default weights, `kernel`."
        )
    else:
        return
    warn_where((x.abs() > x_limit).any(dim=1), ("task", "input"), cause)
    if y is not None:
        warn_where((y.abs() > y_limit).any(dim=1), ("task", "output"), cause)


def start_of_forecasts(model: NeuralProcess, xc: Tensor, mask: Tensor | None) -> Tensor | None:
    """The end of each context, [B, 1], if the model's targets in training always lay after it."""
    if (limits := training_limits(model)) is None or not limits.forecasts_only:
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


def _check_shape(name: str, points: Tensor, layout: str, size: int) -> None:
    if not isinstance(points, Tensor):
        raise UsageError(f"{name} must be a torch tensor, got {type(points).__name__}.")
    if points.ndim != 3 or points.shape[-1] != size:
        raise UsageError(f"{name} must have shape {layout} with a last size of {size}, got {list(points.shape)}.")
    if points.numel() == 0:
        raise UsageError(f"{name} is empty, with shape {list(points.shape)}. It needs at least one point.")


def _checked_mask(model: NeuralProcess, mask: Tensor | None, name: str, points: Tensor) -> Tensor | None:
    if mask is None:
        return None
    if not isinstance(mask, Tensor) or mask.dtype != torch.bool or mask.shape != points.shape[:2]:
        raise UsageError(f"mask must be a bool tensor of shape {list(points.shape[:2])}, to match {name}.")
    return mask.to(model.device)


def _cast(model: NeuralProcess, name: str, points: Tensor, mask: Tensor | None) -> Tensor:
    wide = float64_device(model.device)
    if model.units:
        points = (model.units.standard_y if name == "yc" else model.units.standard_x)(points.to(wide))
    if (model.scales_from_context or (model.follows_context and name != "yc")) and not model.units:
        points = points.to(wide) if points.dtype == torch.float32 else points.to(wide).double()
    else:
        points = points.to(cast(torch.dtype, model.dtype)).to(model.device)
    _check_points(model, name, points, mask)
    return zero_padding(points, mask)
