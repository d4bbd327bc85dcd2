"""The paths from a context into the decoder of CNP, NP, BNP and their attentive forms.

A path's ``forward`` reads the context, and ``query`` turns the result into features for the targets:
[B, M, D], or [B, 1, D] when they are the same for all.

The bootstrap reads K draws of each task, stacked as K B tasks. What its draws have in common is given once, as B tasks,
and stays so until it meets what differs. A resampled context is the context itself, with counts [K B, N] for a mask.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.batch import masked_mean
from np_lightning.errors import UsageError
from np_lightning.nn.attention import Memory, attend, check_heads, head_memory
from np_lightning.nn.mlp import MLP, FullPrecisionMLP
from np_lightning.nn.repeated import RepeatedBlock, hot


def per_draw(shared: Tensor, draws: Tensor | None) -> Tensor:
    """[B, S, D] -> [K B, S, D], where ``draws`` is [K B, ...]."""
    if draws is None or draws.shape[0] == shared.shape[0]:
        return shared
    return shared.repeat(draws.shape[0] // shared.shape[0], 1, 1)


class SetAttention(RepeatedBlock):
    """o = LN(q + Attention(q, k, v)) for projected q, k, v;  then LN(o + ReLU(Linear(o)))"""

    def __init__(self, width: int, num_heads: int) -> None:
        super().__init__()
        check_heads(width, num_heads)
        self.num_heads, self.scale = num_heads, width**-0.5  # the whole width, not a head's
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.output = nn.Linear(width, width)
        self.attention_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def remember(self, keys: Tensor, values: Tensor, mask: Tensor | None) -> Memory:
        values = per_draw(self.value(values), mask)
        if mask is not None and mask.is_floating_point():
            mask = mask.log()  # c copies of a key weigh as much as one whose logit is higher by log c
        return head_memory(per_draw(self.key(keys), values), values, mask, self.num_heads)

    @hot
    def read(self, queries: Tensor, memory: Memory) -> Tensor:
        return self(queries, memory)

    def forward(self, queries: Tensor, memory: Memory) -> Tensor:
        q = per_draw(self.query(queries), memory.values)
        o = self.attention_norm(q + attend(q, memory, self.scale))
        return self.output_norm(o + F.relu(self.output(o)))


class ContextAttention(nn.Module):
    """Attention to the context, from the context itself or from ``num_inducing`` learned points.

    Returns the new tokens and their mask.
    """

    def __init__(self, width: int, num_heads: int, num_inducing: int | None) -> None:
        super().__init__()
        self.attention = SetAttention(width, num_heads)
        self.inducing = None
        if num_inducing is not None:
            bound = (6 / (width * (num_inducing + 1))) ** 0.5
            self.inducing = nn.Parameter(torch.empty(num_inducing, width).uniform_(-bound, bound))

    def forward(self, tokens: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        memory = self.attention.remember(tokens, tokens, mask)
        if self.inducing is None:
            return self.attention.read(tokens, memory), mask
        return self.attention.read(self.inducing.repeat(tokens.shape[0], 1, 1), memory), None


class Path(nn.Module):
    def query(self, state: Any, xt: Tensor) -> Tensor:
        raise NotImplementedError


class Pool(Path):
    """MLP, mean over points, MLP. With ``attention``, that takes the place of the first MLP's last two layers."""

    def __init__(
        self, dim_in: int, width: int, dim_out: int, pre_depth: int, post_depth: int, attention: ContextAttention | None
    ) -> None:
        super().__init__()
        depth = _before_attention("pre_depth", pre_depth) if attention else pre_depth
        self.pre = FullPrecisionMLP(dim_in, width, width, depth)
        self.attention = attention
        self.post = MLP(width, width, dim_out, post_depth)

    def forward(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Tensor:
        tokens = self.pre(_pairs(xc, yc))
        if self.attention:
            tokens, mask = self.attention(F.relu(tokens), mask)
        return self.post(_mean(tokens, mask))

    def query(self, state: Tensor, xt: Tensor) -> Tensor:
        return state[:, None]


class Cross(Path):
    """Targets attend to the context, by embedded inputs, or to the inducing points' summaries of it."""

    def __init__(
        self, dim_x: int, dim_y: int, width: int, key_depth: int, value_depth: int, attention: ContextAttention
    ) -> None:
        super().__init__()
        self.input_embedding = FullPrecisionMLP(dim_x, width, width, key_depth)
        value_depth = _before_attention("value_depth", value_depth)
        self.value_embedding = FullPrecisionMLP(dim_x + dim_y, width, width, value_depth)
        self.context_attention = attention
        self.target_attention = SetAttention(width, attention.attention.num_heads)

    def forward(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Memory:
        values, mask = self.context_attention(self.value_embedding(_pairs(xc, yc)), mask)
        keys = self.input_embedding(xc) if self.context_attention.inducing is None else values
        return self.target_attention.remember(keys, values, mask)

    def query(self, state: Memory, xt: Tensor) -> Tensor:
        return self.target_attention.read(self.input_embedding(xt), state)


def _pairs(xc: Tensor, yc: Tensor) -> Tensor:
    return torch.cat([per_draw(xc, yc), yc], dim=-1)


def _mean(tokens: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None or not mask.is_floating_point():
        return masked_mean(tokens, mask)
    shares = mask / mask.sum(dim=1, keepdim=True)
    return (shares[:, None] @ per_draw(tokens, mask))[:, 0]


def _before_attention(name: str, depth: int) -> int:
    if depth < 3:
        raise UsageError(f"{name} must be at least 3, since attention counts as two layers, got {depth}.")
    return depth - 2
