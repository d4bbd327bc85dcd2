"""Pre-norm attention blocks between points and pseudo-tokens that have locations.

Every logit gets -|a - b|² / (2 s²) added, for the two tokens' positions a and b and a learned scale s per head.
Logits are laid out as [B, H, L, P] for L latents and P points in both directions.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.nn.attention import check_heads, split_heads
from np_lightning.nn.folding import is_foldable
from np_lightning.nn.recording import recorder

#: The squared distance of a masked point. It is finite, so that its weight is zero and never NaN.
OUT_OF_REACH = 1e30


def squared_distances(positions: Tensor, x: Tensor, weights: Tensor | None) -> Tensor:
    """[L, dx] and [B, P, dx], with a weight [B, dx] for each task and input -> [B, 1, L, P]"""
    squares = (positions[:, :, None] - x.mT[:, None]).square()
    return (squares if weights is None else squares * weights[:, None, :, None]).sum(dim=-2)[:, None]


def with_nothing(sources: Tensor, nothing: Tensor) -> Tensor:
    """[B, H, R, S] and each head's number for attending to nothing [H] -> [B, H, R, S + 1]"""
    return torch.cat([sources, nothing[:, None, None].expand(*sources.shape[:-1], 1)], dim=-1)


class LocatedSizes(NamedTuple):
    width: int
    num_heads: int
    feedforward: int
    gated: bool
    initial_scales: tuple[float, float]


class LocatedBlock(nn.Module):
    """x = x + Attention(LN(x), LN(source));  x = x + Linear(GELU(Linear(LN(x)))), with GEGLU for GELU if gated."""

    def __init__(self, sizes: LocatedSizes) -> None:
        super().__init__()
        width, num_heads, feedforward, gated, (narrowest, widest) = sizes
        check_heads(width, num_heads)
        self.num_heads, self.scale = num_heads, (width // num_heads) ** -0.5
        self.attention_norm, self.source_norm, self.feedforward_norm = (nn.LayerNorm(width) for _ in range(3))
        self.query, self.key, self.value, self.output = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.expand, self.contract = nn.Linear(width, feedforward), nn.Linear(feedforward, width)
        self.linear_half = nn.Linear(width, feedforward) if gated else None
        self.log_scale = nn.Parameter(torch.linspace(math.log(narrowest), math.log(widest), num_heads))

    def queries(self, x: Tensor) -> Tensor:
        h = self.attention_norm(x)
        if is_foldable(self.query, bias=False):  # the weights are fewer than the points
            return split_heads(F.linear(h, self.query.weight * self.scale), self.num_heads)
        return split_heads(self.query(h) * self.scale, self.num_heads)

    def remember(self, source: Tensor) -> tuple[Tensor, Tensor]:
        h = self.source_norm(source)
        return split_heads(self.key(h), self.num_heads), split_heads(self.value(h), self.num_heads)

    def logits(self, latents: Tensor, points: Tensor, distances: Tensor) -> Tensor:
        """The sum takes the distances' precision, which mixed precision leaves alone."""
        return torch.addcmul(latents @ points.mT, distances, (-0.5 * (-2 * self.log_scale).exp())[:, None, None])

    def update(self, x: Tensor, mixed: Tensor) -> Tensor:
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        h = self.feedforward_norm(x)
        hidden = F.gelu(self.expand(h))
        return x + self.contract(hidden * self.linear_half(h) if self.linear_half is not None else hidden)


class PointsFromLatents(LocatedBlock):
    def forward(self, x: Tensor, memory: tuple[Tensor, Tensor], distances: Tensor) -> Tensor:
        keys, values = memory
        weights = self.logits(keys, self.queries(x), distances).softmax(dim=-2).mT
        if (listening := recorder()) is not None:
            listening.note(weights)
        return self.update(x, weights @ values)


class LatentsFromPoints(LocatedBlock):
    """Reads the points a chunk at a time. Each head can also attend to nothing, which tells a latent how
    much data is near it: a softmax over the points alone always sums to one."""

    def __init__(self, sizes: LocatedSizes) -> None:
        super().__init__(sizes)
        self.nothing = nn.Parameter(torch.zeros(sizes.num_heads))

    def forward(self, z: Tensor, chunks: list[Tensor], distances: list[Tensor]) -> Tensor:
        queries = self.queries(z)
        # A running softmax: the largest logit so far, and the sums of weights and weighted values relative to it.
        top = self.nothing[:, None, None]
        total, mixed = torch.ones_like(top), torch.zeros_like(top)
        listening, all_logits = recorder(), []
        for chunk, distance in zip(chunks, distances, strict=True):
            keys, values = self.remember(chunk)
            logits = self.logits(queries, keys, distance)
            if listening is not None:
                all_logits.append(logits.clone())
            new_top = logits.detach().amax(dim=-1, keepdim=True).maximum(top.detach())
            weights, carried = logits.sub_(new_top).exp_(), (top - new_top).exp()
            total, mixed = carried * total + weights.sum(dim=-1, keepdim=True), carried * mixed + weights @ values
            top = new_top
        if listening is not None:
            listening.note(with_nothing(torch.cat(all_logits, dim=-1), self.nothing).softmax(dim=-1))
        return self.update(z, mixed / total)
