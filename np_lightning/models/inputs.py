"""Checks on the tensors that callers hand to a model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from np_lightning.batch import zero_padding
from np_lightning.errors import UsageError

if TYPE_CHECKING:
    from np_lightning.models.base import NeuralProcess


def checked_context(
    model: NeuralProcess, xc: Tensor, yc: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    _check_shape("xc", xc, "[B, N, dx]", model.dim_x)
    _check_shape("yc", yc, "[B, N, dy]", model.dim_y)
    if yc.shape[:2] != xc.shape[:2]:
        raise UsageError(f"yc must hold the tasks and points of xc, {list(xc.shape[:2])}, got {list(yc.shape[:2])}.")
    mask = _checked_mask(model, mask, "xc", xc)
    if mask is not None and not mask.any(dim=1).all():
        raise UsageError("mask leaves a task with an empty context. Every task needs at least one point.")
    return _cast(model, "xc", xc, mask), _cast(model, "yc", yc, mask, allow_nan=model.accepts_missing), mask


def checked_targets(
    model: NeuralProcess, xt: Tensor, mask: Tensor | None, num_tasks: int
) -> tuple[Tensor, Tensor | None]:
    _check_shape("xt", xt, "[B, M, dx]", model.dim_x)
    if len(xt) != num_tasks:
        raise UsageError(f"xt must hold the context's {num_tasks} tasks, got {len(xt)}.")
    mask = _checked_mask(model, mask, "xt", xt)
    return _cast(model, "xt", xt, mask), mask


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


def _cast(model: NeuralProcess, name: str, points: Tensor, mask: Tensor | None, allow_nan: bool = False) -> Tensor:
    points = zero_padding(points.to(model.device, model.dtype), mask)
    if (points.isinf() if allow_nan else ~points.isfinite()).any():
        raise UsageError(f"{name} holds NaN or infinite values. Leave those points out, or mask them.")
    return points
