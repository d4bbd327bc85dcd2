"""Checks and casts of the tensors that callers hand to a model."""

from typing import NamedTuple

import torch
from torch import Tensor

from np_lightning.batch import Batch, full_mask, observed_values, zero_padding
from np_lightning.checks.extras import check_extras
from np_lightning.distributions.supports import is_real_line, require_inside
from np_lightning.errors import UsageError
from np_lightning.likelihoods import Likelihood
from np_lightning.runtime.devices import float64_device
from np_lightning.storage.checkpoint_format import init_parameters
from np_lightning.storage.units import Units


class InputRules(NamedTuple):
    """What a model takes. ``NeuralProcess`` says what each part means."""

    owner: type  # the model's class
    dim_x: int
    dim_y: int
    likelihood: Likelihood
    units: Units | None
    accepts_missing: bool
    was_asked_for_gaps: bool  # by its constructor's argument, whether or not its training then had any
    scales_from_context: bool
    translation_equivariant: bool
    device: torch.device
    dtype: torch.dtype

    def takes_inputs(self, count: int) -> bool:
        return 0 < count <= self.dim_x if self.scales_from_context else count == self.dim_x

    def checked_context(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        given = xc.shape[-1] if isinstance(xc, Tensor) and xc.ndim == 3 else 0
        if self.scales_from_context and given > self.dim_x:
            raise UsageError(
                f"xc has {given} inputs, and this model takes at most {self.dim_x}. "
                "Train one on your data with `np-lightning fit --config configs/table.yaml`."
            )
        fewer = not self.units and self.takes_inputs(given)
        _check_shape("xc", xc, "[B, N, dx]", given if fewer else len(self.units.x_shift) if self.units else self.dim_x)
        _check_shape("yc", yc, "[B, N, dy]", self.dim_y)
        if yc.shape[:2] != xc.shape[:2]:
            raise UsageError(
                f"yc must hold the tasks and points of xc, {list(xc.shape[:2])}, got {list(yc.shape[:2])}."
            )
        mask = self._checked_mask(mask, "xc", xc)
        if mask is not None and not mask.any(dim=1).all():
            raise UsageError("mask leaves a task with an empty context. Every task needs at least one point.")
        xc, yc = self._cast("xc", xc, mask), self._cast("yc", yc, mask)
        if self.scales_from_context and not (full_mask(yc, mask)[..., None] & ~yc.isnan()).any(dim=1).all():
            raise UsageError("yc has a task in which an output is never observed, so nothing tells its scale.")
        return xc, yc, mask

    def checked_update(
        self, x: Tensor, y: Tensor, mask: Tensor | None, num_tasks: int, num_inputs: int
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Points that join a context. Unlike a context, they may leave a task without any."""
        _check_shape("x", x, "[B, N, dx]", num_inputs)
        _check_shape("y", y, "[B, N, dy]", self.dim_y)
        if len(x) != num_tasks:
            raise UsageError(f"x must hold the context's {num_tasks} tasks, got {len(x)}.")
        if y.shape[:2] != x.shape[:2]:
            raise UsageError(f"y must hold the tasks and points of x, {list(x.shape[:2])}, got {list(y.shape[:2])}.")
        mask = self._checked_mask(mask, "x", x)
        return self._cast("xc", x, mask), self._cast("yc", y, mask), mask

    def checked_targets(
        self, xt: Tensor, mask: Tensor | None, num_tasks: int, num_inputs: int
    ) -> tuple[Tensor, Tensor | None]:
        _check_shape("xt", xt, "[B, M, dx]", num_inputs)
        if len(xt) != num_tasks:
            raise UsageError(f"xt must hold the context's {num_tasks} tasks, got {len(xt)}.")
        mask = self._checked_mask(mask, "xt", xt)
        return self._cast("xt", xt, mask), mask

    def check_batch(self, batch: Batch) -> None:
        """Of a batch for training or scoring, so that what would make the loss NaN is named."""
        masks = (batch.context_mask, batch.context_mask, batch.target_mask, batch.target_mask)
        for name, mask in zip(("xc", "yc", "xt", "yt"), masks, strict=True):
            self._check_points(name, getattr(batch, name), mask)
        check_extras(batch.extras, len(batch.xc))

    def _check_points(self, name: str, points: Tensor, mask: Tensor | None) -> None:
        if name in ("yc", "yt") and not is_real_line(support := self.likelihood.support):
            owner = f"the likelihood {self.likelihood}"
            require_inside(support, points, observed_values(points, mask), name, owner)
        points = zero_padding(points, mask)
        if points.isfinite().all():
            return
        if name in ("xc", "xt") or points.isinf().any():
            raise UsageError(f"{name} holds NaN or infinite values. Leave those points out, or mask them.")
        if name == "yt" or self.accepts_missing:
            return
        remedy = "Leave those points out, or mask them."
        if self.was_asked_for_gaps:  # it has learned no gaps, but leaves out a point with nothing observed
            if (points.isnan() == points[..., :1].isnan()).all():
                return
            remedy += " Or train it on a table that has partly observed rows."
        elif "accepts_missing" in init_parameters(self.owner):
            remedy += " Or train it with accepts_missing=True, as fit does for a DataModule with has_gaps = True."
        raise UsageError(f"yc holds NaN, which this {self.owner.__name__} cannot read. {remedy}")

    def _checked_mask(self, mask: Tensor | None, name: str, points: Tensor) -> Tensor | None:
        if mask is None:
            return None
        if not isinstance(mask, Tensor) or mask.dtype != torch.bool or mask.shape != points.shape[:2]:
            raise UsageError(f"mask must be a bool tensor of shape {list(points.shape[:2])}, to match {name}.")
        return mask.to(self.device)

    def _cast(self, name: str, points: Tensor, mask: Tensor | None) -> Tensor:
        wide = float64_device(self.device)
        if self.units:
            points = (self.units.standard_y if name == "yc" else self.units.standard_x)(points.to(wide))
        if (self.scales_from_context or (self.translation_equivariant and name != "yc")) and not self.units:
            points = points.to(wide) if points.dtype == torch.float32 else points.to(wide).double()
        else:
            points = points.to(self.dtype).to(self.device)
        self._check_points(name, points, mask)
        return zero_padding(points, mask)


def _check_shape(name: str, points: Tensor, layout: str, size: int) -> None:
    if not isinstance(points, Tensor):
        raise UsageError(f"{name} must be a torch tensor, got {type(points).__name__}.")
    if points.ndim != 3 or points.shape[-1] != size:
        raise UsageError(f"{name} must have shape {layout} with a last size of {size}, got {list(points.shape)}.")
    if points.numel() == 0:
        raise UsageError(f"{name} is empty, with shape {list(points.shape)}. It needs at least one point.")
