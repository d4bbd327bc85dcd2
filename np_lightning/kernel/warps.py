"""Standardising a column, as it is or after a logarithm that makes it more nearly Gaussian."""

from typing import NamedTuple

import torch
from torch import Tensor

from np_lightning.batch import seen_limits

#: With an offset of this many ranges, the logarithm is a straight line.
STRAIGHT = 1e7
OFFSETS_TRIED = 8
#: On the log scale: how far a predicted mean may pass the largest value, and the largest std.
LARGEST_RISE, LARGEST_STD = 2.0, 1.0


class Warp(NamedTuple):
    """z = (log(1 + t) - centre) / spread, for t = (value - edge) / offset. Each part is [..., 1, columns].

    ``edge`` is the end of the range away from the long tail, and ``offset`` is negative for a tail on the left.
    """

    edge: Tensor
    offset: Tensor
    centre: Tensor
    spread: Tensor  # infinite for a constant column, which so becomes zero
    top: Tensor  # the largest log(1 + t)

    @classmethod
    def straight_and_bent(cls, values: Tensor, seen: Tensor, least_gain: float) -> "Warp":
        """For [B, N, columns], as parts [B, 2, 1, columns]. A bend must gain ``least_gain`` nats."""
        seen = seen[..., None]
        low, high = seen_limits(values, seen)
        span = (high - low).where(high > low, 1)
        shares = torch.linspace(0, 1, OFFSETS_TRIED, device=values.device).to(values.dtype)[:, None, None, None]
        edges, offsets = [low[None]], [STRAIGHT * span[None]]
        for edge, sign in ((low, 1), (high, -1)):
            distance = sign * (values - edge)
            # The least offset is half the gap to the next value, or values tied at the edge would drive it to zero.
            gap = distance.where(seen & (distance > 0), span).amin(dim=1, keepdim=True).maximum(1e-12 * span)
            edges.append(edge.expand(OFFSETS_TRIED, -1, -1, -1))
            offsets.append(sign * (gap / 2) ** (1 - shares) * (5 * span) ** shares)
        edge, offset = torch.cat(edges), torch.cat(offsets)  # [candidates, B, 1, columns]

        count = seen.sum(dim=1, keepdim=True).clamp_min(1)
        logs = ((values - edge) / offset).where(seen, 0).log1p()
        centre = logs.sum(dim=-2, keepdim=True) / count
        spread = (((logs - centre) * seen).square().sum(dim=-2, keepdim=True) / count).sqrt()
        spread = spread.where(high > low, torch.inf)
        likelihood = -count * (centre + (spread * offset.abs()).log())
        likelihood[1:] -= least_gain
        # Two values fit every bend alike, and rounding must not choose.
        best = (likelihood - 1e-6 * torch.arange(len(edge), device=edge.device)[:, None, None, None]).argmax(dim=0)
        chosen = torch.stack([torch.zeros_like(best), best])
        parts = (edge, offset, centre, spread, logs.amax(dim=-2, keepdim=True))
        return cls(*(part.gather(0, chosen).transpose(0, 1) for part in parts))

    def select(self, which: list[int]) -> "Warp":
        return Warp(*(part[:, which] for part in self))

    def logs(self, values: Tensor) -> Tensor:
        """Beyond the edge it goes straight on."""
        t = (values - self.edge) / self.offset
        return t.clamp_min(0).log1p() + t.where(t < 0, 0)

    def forward(self, values: Tensor) -> Tensor:
        return (self.logs(values) - self.centre) / self.spread

    def log_slope(self, values: Tensor) -> Tensor:
        return -self.logs(values) - (self._finite_spread * self.offset.abs()).log()

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For a Gaussian z the values are log-normal: their mean, and the ``size`` and ``gain`` of ``covariance``."""
        log_mean = (self.centre + self._finite_spread * mean).minimum(self.top + LARGEST_RISE).clamp_min(-50)
        gain = self._finite_spread / (1 + self._finite_spread.square() * variance / LARGEST_STD**2).sqrt()
        exponent = log_mean + gain.square() * variance / 2
        return self.edge + self.offset * exponent.expm1(), self.offset * exponent.exp(), gain

    def mean_and_variance(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Of the values, for a Gaussian z. Their covariance is size size′ (exp(gain gain′ cov(z, z′)) - 1)."""
        mean, size, gain = self.moments(mean, variance)
        return mean, size.square() * (gain.square() * variance).expm1()

    @property
    def _finite_spread(self) -> Tensor:
        return self.spread.nan_to_num(posinf=1 / STRAIGHT)
