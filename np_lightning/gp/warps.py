"""Standardising a column, as it is or after a logarithm that makes it more nearly Gaussian."""

from typing import NamedTuple

import torch
from torch import Tensor

from np_lightning.batch import seen_limits

#: With an offset of this many ranges, the logarithm is a straight line.
STRAIGHT = 1e7
OFFSETS_TRIED = 8
#: On the log scale: how far a predicted mean may pass the largest value, and the largest std.
MAX_RISE, MAX_STD = 2.0, 1.0
CORRECTION_RATES = (-1.0, 2.5)
#: The least share of the values that lies within a warp's offset of the edge, or twice that offset.
EDGE_SHARE = 0.1
#: A warp is sharp if its offset is below this share of the range.
SHARP_BELOW = 0.01


class BiasCorrection(NamedTuple):
    """For retransformation bias, where errors are not Gaussian: the log of a mean gains ``rate`` times its variance.

    No more variance than ``most`` counts, since the errors that told the rate say nothing of a far larger one.
    """

    rate: Tensor | float = 0.0
    most: Tensor | float = 0.0


NO_CORRECTION = BiasCorrection()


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
    def plain_and_warped(cls, values: Tensor, seen: Tensor, min_gain: float) -> "Warp":
        """For [B, N, columns], as parts [B, 2, 1, columns]. A warp must gain ``min_gain`` nats."""
        seen = seen[..., None]
        low, high = seen_limits(values, seen)
        span = (high - low).where(high > low, 1)
        shares = torch.linspace(0, 1, OFFSETS_TRIED, device=values.device).to(values.dtype)[:, None, None, None]
        edges, offsets = [low[None]], [STRAIGHT * span[None]]
        for edge, sign in ((low, 1), (high, -1)):
            gap = _edge_width(sign * (values - edge), seen, span)
            edges.append(edge.expand(OFFSETS_TRIED, -1, -1, -1))
            offsets.append(sign * (gap / 2) ** (1 - shares) * (5 * span) ** shares)
        edge, offset = torch.cat(edges), torch.cat(offsets)  # [candidates, B, 1, columns]

        count = seen.sum(dim=1, keepdim=True).clamp_min(1)
        has_between = (seen & (values > low) & (values < high)).any(dim=1, keepdim=True)
        candidates = cls._standardising(values, seen, edge, offset)
        likelihood = -count * (candidates.centre + (candidates.spread * offset.abs()).log())
        likelihood[1:] = (likelihood[1:] - min_gain).where(has_between, -torch.inf)  # two values have no shape
        # Where warps fit alike, rounding must not choose.
        best = (likelihood - 1e-6 * torch.arange(len(edge), device=edge.device)[:, None, None, None]).argmax(dim=0)
        chosen = torch.stack([torch.zeros_like(best), best])
        return cls(*(part.gather(0, chosen).transpose(0, 1) for part in candidates))

    @classmethod
    def _standardising(cls, values: Tensor, seen: Tensor, edge: Tensor, offset: Tensor) -> "Warp":
        """Of ``values`` [..., N, columns], where ``seen`` [..., N, 1]."""
        count = seen.sum(dim=-2, keepdim=True).clamp_min(1)
        logs = ((values - edge) / offset).where(seen, 0).log1p()
        centre, top = logs.sum(dim=-2, keepdim=True) / count, logs.amax(dim=-2, keepdim=True)
        spread = (((logs - centre) * seen).square().sum(dim=-2, keepdim=True) / count).sqrt()
        return cls(edge, offset, centre, spread.where(top > 0, torch.inf), top)

    @property
    def is_sharp(self) -> Tensor:
        return SHARP_BELOW * self.top.expm1() > 1

    @torch.no_grad()
    def gentler(self, values: Tensor, seen: Tensor, tasks: Tensor) -> "Warp":
        """In ``tasks`` [B], each sharp offset moves halfway to the range of its ``values``, on a log scale."""
        offset = (self.offset * self.top.expm1().sqrt()).where(self.is_sharp & tasks[:, None, None, None], self.offset)
        return self._standardising(values[:, None], seen[:, None, :, None], self.edge, offset)

    def select(self, which: list[int]) -> "Warp":
        return Warp(*(part[:, which] for part in self))

    def logs(self, values: Tensor) -> Tensor:
        """Beyond the edge it flattens too, so that a step past a tight cluster stays a small one."""
        t = (values - self.edge) / self.offset
        return t.clamp_min(0).log1p() - (-2 * t).where(t < 0, 0).log1p() / 2

    def forward(self, values: Tensor) -> Tensor:
        return (self.logs(values) - self.centre) / self.spread

    def log_slope(self, values: Tensor) -> Tensor:
        return -self.logs(values) - (self._finite_spread * self.offset.abs()).log()

    def moments(
        self, mean: Tensor, variance: Tensor, correction: BiasCorrection = NO_CORRECTION
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For a Gaussian z the values are log-normal: their mean, and the ``size`` and ``gain`` of their covariance,
        which is size size′ (exp(gain gain′ cov(z, z′)) - 1)."""
        log_mean = (self.centre + self._finite_spread * mean).minimum(self.top + MAX_RISE).clamp_min(-50)
        gain = self._finite_spread / (1 + self._finite_spread.square() * variance / MAX_STD**2).sqrt()
        log_variance = gain.square() * variance
        exponent = log_mean + log_variance / 2 + correction.rate * log_variance.clamp_max(correction.most)
        return self.edge + self.offset * exponent.expm1(), self.offset * exponent.exp(), gain

    def correction(self, values: Tensor, seen: Tensor, mean: Tensor, variance: Tensor) -> BiasCorrection:
        """The one with which predictions of z add up to the ``values`` themselves, all [..., N, columns]."""
        _, size, gain = self.moments(mean, variance)
        predicted, observed = size / self.offset, self.logs(values).exp()  # both of 1 + t
        count = seen.sum(dim=-2, keepdim=True)
        usual = (predicted * seen).sum(dim=-2, keepdim=True) / count
        weights = seen * (2 * usual / predicted).clamp(max=1)  # over decades, the largest value would decide alone
        total = (weights * predicted).sum(dim=-2, keepdim=True)
        shortfall = ((weights * observed).sum(dim=-2, keepdim=True) / total).log()
        slope = (weights * predicted * gain.square() * variance).sum(dim=-2, keepdim=True) / total
        rate = shortfall / (slope + 1 / count)  # one step of Newton's, shortened for few rows
        return BiasCorrection(rate.clamp(*CORRECTION_RATES), 1.5 * slope)

    @property
    def _finite_spread(self) -> Tensor:
        return self.spread.nan_to_num(posinf=1 / STRAIGHT)


def _edge_width(distances: Tensor, seen: Tensor, span: Tensor) -> Tensor:
    """Twice the least offset. The likelihood rewards an ever smaller one for each value that is tied at the edge, so
    the more of them there are, the further into the others it reaches."""
    is_off = seen & (distances > 0)
    off, count = is_off.sum(dim=1, keepdim=True), seen.sum(dim=1, keepdim=True).clamp_min(1)
    rank = torch.maximum(off * (count - off) // count, (EDGE_SHARE * off).long())
    return distances.where(is_off, span).sort(dim=1).values.gather(1, rank).maximum(1e-12 * span)
