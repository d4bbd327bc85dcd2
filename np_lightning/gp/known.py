"""The inputs that recur in a table, such as its stations, and finding them again among any points."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

#: Standardised inputs span 4. Two that differ by less than this are one, which allows for a caller's float32.
SAME_INPUT = 2e-5


class Distinct(NamedTuple):
    """Points [B, N, d] as ``x[which]``, so that the work on a station is done once for a whole batch."""

    x: Tensor  # [U, d]
    which: Tensor  # [B, N]

    @classmethod
    def of(cls, points: Tensor) -> "Distinct":
        flat = points.flatten(0, 1)
        positions = torch.arange(len(flat), device=flat.device)
        if points.requires_grad:  # each needs a gradient of its own
            return cls(flat, positions.view(points.shape[:2]))
        keys, index = _keys(flat).unique(return_inverse=True)
        first = positions[: len(keys)].scatter_reduce(0, index, positions, "amin", include_self=False)
        return cls(flat[first], index.view(points.shape[:2]))


class KnownInputs(nn.Module):
    """Up to ``capacity`` inputs, numbered from 1. Any other has the number 0."""

    x: Tensor
    count: Tensor

    def __init__(self, capacity: int, dim_x: int) -> None:
        super().__init__()
        self.register_buffer("x", torch.zeros(capacity, dim_x))  # in the order of their keys
        self.register_buffer("count", torch.tensor(0))

    def replace(self, x: Tensor) -> Tensor:
        """Returns the former number of each new one."""
        x = x[_keys(x).argsort()]
        former = self(x)
        self.x[: len(x)] = x.to(self.x.dtype)
        self.count.fill_(len(x))
        return former

    def forward(self, x: Tensor) -> Tensor:
        """[U, d] in float64 -> [U]"""
        known = self.x[: int(self.count)].to(x.device).double()
        if len(known) == 0:
            return x.new_zeros(len(x), dtype=torch.long)
        keys = _keys(known)
        nearest = torch.bucketize(_keys(x), (keys[1:] + keys[:-1]) / 2)
        return (nearest + 1) * ((known[nearest] - x).abs().amax(dim=-1) < SAME_INPUT)


def spread_out(x: Tensor, count: int) -> Tensor:
    """Centres [count, d] that cover the points [n, d]: k-means, started from points that lie far apart."""
    centres = x[:1]
    while len(centres) < count:
        centres = torch.cat([centres, x[torch.cdist(x, centres).amin(dim=1).argmax(), None]])
    for _ in range(10):
        nearest = torch.cdist(x, centres).argmin(dim=1, keepdim=True).expand_as(x)
        centres = centres.scatter_reduce(0, nearest, x, "mean", include_self=False)
    return centres


def _keys(x: Tensor) -> Tensor:
    """One number for each point: its place along a direction that no grid follows."""
    direction = torch.arange(1, x.shape[-1] + 1, dtype=x.dtype, device=x.device).square().sin() + 1.5
    return (x.detach() * direction).sum(dim=-1)
