"""Waves that carry the factors of the likelihood ``low_rank``."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

#: At first a wave's amplitude falls by 1 / e over this many cycles to the span.
INITIAL_BANDWIDTH = 8.0
#: How much smaller than torch's own the last layer's weights start, so that the waves lead.
INITIAL_GAIN = 0.3


class Waves(nn.Module):
    """Reads a target's R factors as the amplitudes a(x) of R / 2 waves, which makes them a(x) exp(i ω·x).

    Two targets then have the covariance Re Σ a(x) a(x')* exp(i ω·(x - x')). Constant amplitudes give any stationary
    kernel, so a network has only to learn how the context departs from one. And as the waves enter by x - x' alone,
    a translation-equivariant model stays so.
    """

    def __init__(self, rank: int, dim_x: int, span: float) -> None:
        super().__init__()
        self.span = span
        lengths = (torch.arange(rank // 2) + 0.5) ** (1 / dim_x)  # which fill a ball evenly
        self.cycles = nn.Parameter(lengths[:, None] * F.normalize(torch.randn(rank // 2, dim_x), dim=-1))

    @torch.no_grad()
    def start(self, layer: nn.Linear) -> None:
        """Let the layer that gives the amplitudes begin with equal ones, in phases that differ between outputs."""
        layer.weight *= INITIAL_GAIN
        bias = layer.bias.view(-1, 2 * len(self.cycles) + 1)
        phases = 2 * math.pi * torch.rand_like(bias[:, : len(self.cycles)])
        bias.copy_(torch.cat([phases.cos(), phases.sin(), 0 * phases[:, :1]], dim=-1))

    def damped(self, raw: Tensor) -> Tensor:
        """[..., R + 1] -> [..., R]. The last number sets how fast the amplitudes fall with the frequency."""
        decay = raw[..., -1:].clamp(max=5).exp() * self.cycles.norm(dim=-1) / INITIAL_BANDWIDTH
        return raw[..., :-1] * (decay.amin(dim=-1, keepdim=True) - decay).clamp_min(-30).exp().tile(2)

    def forward(self, amplitudes: Tensor, x: Tensor) -> Tensor:
        """[..., B, M, dy, R] at [B, M, dx]. The phases are taken at x's precision, which may be the higher."""
        turns = (x[..., None, :] * self.cycles.to(x.device).to(x.dtype)).sum(dim=-1) / self.span
        angles = 2 * math.pi * turns.frac().to(amplitudes.dtype).to(amplitudes.device)[..., None, :]
        (real, imaginary), cos, sin = amplitudes.chunk(2, dim=-1), angles.cos(), angles.sin()
        return torch.cat([real * cos - imaginary * sin, real * sin + imaginary * cos], dim=-1)
