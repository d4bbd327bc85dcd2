"""A LocalISANP for data on any scale: it takes its units from each context.

No config trains it and no weights ship for it. Checkpoints and pickles of earlier releases hold it.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.batch import full_mask, seen_limits
from np_lightning.checks.extrapolation import warn_if_beyond, warn_if_constant
from np_lightning.distributions import Prediction
from np_lightning.errors import UsageError, warn_where
from np_lightning.models.local import LocalISANP, Memory

#: The context's range maps to ± this, inside the latents' ± 2.
HALF_RANGE = 1.5
#: On a table, one imagined point lies this many of its stds from each context's mean.
TABLE_SPREAD = 0.5


class Frame(NamedTuple):
    """What a context says about scale, each [B, 1, size]. Inputs that vary in it come first in ``order``."""

    x_centre: Tensor
    x_gain: Tensor  # zero for a constant input
    order: Tensor
    y_centre: Tensor
    y_spread: Tensor
    fallback_std: Tensor  # where the outputs do not vary, and so give no scale


class GeneralISANP(LocalISANP):
    """Its predictions follow any shift or rescaling of the inputs and outputs.

    It takes up to ``dim_x`` inputs. Those that are absent, or constant in the context, are left out of all
    distances, so the same pseudo-tokens cover a line, a square or a cube.

    Args:
        max_context: The largest context in training. One several times larger gets a warning.
    """

    __module__ = "np_lightning.models.general"  # from which checkpoints and records take its name
    scales_from_context = True

    def __init__(self, dim_x: int = 3, dim_y: int = 1, max_context: int = 300, **kwargs: Any) -> None:
        super().__init__(dim_x=dim_x, dim_y=dim_y, **kwargs)
        if self.joint or not self.output_likelihood.location_scale:
            raise UsageError(
                f"{type(self).__name__} shifts and scales its outputs by each context, so it cannot take the "
                f"likelihood {self.output_likelihood}. LocalISANP can."
            )
        self.max_context = max_context
        # By the number of varying inputs: the latents lie further apart in more dimensions.
        self.log_distance_weight = nn.Parameter((2.0 / torch.arange(dim_x + 1).clamp_min(1) ** 2.5).log())
        self.dimension_embedding = nn.Parameter(0.1 * torch.randn(dim_x + 1, self.latents.shape[1]))

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> tuple[Frame, Tensor, list[Memory]]:
        frame = self._frame(xc, yc, mask)
        varying = (frame.x_gain > 0).sum(dim=-1).to(self.device)  # [B, 1]
        weights = self.log_distance_weight[varying].exp() * (torch.arange(self.dim_x, device=self.device) < varying)
        y = self._for_network((yc - frame.y_centre) / torch.where(frame.y_spread > 0, frame.y_spread, 1))
        latents = self.latents + self.dimension_embedding[varying]
        return frame, weights, self.read_context(latents, self._standard(frame, xc), y, mask, weights)

    def decode(self, state: tuple[Frame, Tensor, list[Memory]], xt: Tensor, mask: Tensor | None) -> Prediction:
        frame, weights, memories = state
        mean, std, *others = (part.to(xt.device) for part in self.answer(memories, self._standard(frame, xt), weights))
        std = torch.where(frame.y_spread > 0, frame.y_spread * std, frame.fallback_std)
        return self.head.predict([frame.y_centre + frame.y_spread * mean, std, *others], mask)

    def warn_of_context(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> None:
        super().warn_of_context(xc, yc, mask)
        cause = f"The context is far larger than the {self.max_context} points that the model trained on."
        warn_where(full_mask(xc, mask).sum(dim=1) > 3 * self.max_context, ("task",), cause)
        if not self.units:
            warn_if_constant(yc, mask)

    def warn_of_targets(self, state: Any, xt: Tensor, mask: Tensor | None) -> None:
        centre, gain = (part[..., : xt.shape[-1]] for part in state[0][:2])
        half_width = torch.where(gain > 0, HALF_RANGE / gain, 0)
        warn_if_beyond(centre - half_width, centre + half_width, xt, mask)

    def _padded(self, x: Tensor) -> Tensor:
        return F.pad(x, (0, self.dim_x - x.shape[-1]))

    def _frame(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Frame:
        seen = full_mask(xc, mask)[..., None] & ~yc.isnan()
        x_low, x_high = seen_limits(self._padded(xc), seen.any(dim=-1, keepdim=True))
        y_low, y_high = seen_limits(yc, seen)
        x_gain = torch.where(x_high > x_low, 2 * HALF_RANGE / (x_high - x_low), 0)
        count = seen.sum(dim=1, keepdim=True).clamp_min(1)
        y_centre = torch.where(y_high > y_low, yc.where(seen, 0).sum(dim=1, keepdim=True) / count, y_low)
        y_span = (y_high - y_low).where(y_high > y_low, 1)  # in units of which no square overflows
        y_spread = y_span * (((yc - y_centre) / y_span).where(seen, 0).square().sum(dim=1, keepdim=True) / count).sqrt()
        if self.units:  # a table's own scales are known, so even one point has a place and a spread
            x_low = x_high = torch.zeros_like(x_low)
            x_gain = self._padded(torch.full_like(xc[:, :1], HALF_RANGE / 2))
            y_spread = (y_spread.square() + TABLE_SPREAD**2 / count).sqrt()
        order = (x_gain == 0).to(torch.uint8).argsort(dim=-1, stable=True)
        return Frame((x_low + x_high) / 2, x_gain, order, y_centre, y_spread, y_centre.abs().clamp_min(1) / count)

    def _standard(self, frame: Frame, x: Tensor) -> Tensor:
        x = ((self._padded(x) - frame.x_centre) * frame.x_gain).take_along_dim(frame.order, dim=-1)
        # All the space beyond the context is squeezed into one more unit, so that no query is off the map.
        inside = x.clamp(-HALF_RANGE, HALF_RANGE)
        return self._for_network(inside + F.softsign(x - inside))

    def _for_network(self, standard: Tensor) -> Tensor:
        return standard.to(self.dtype).to(self.device)
