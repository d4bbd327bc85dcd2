"""Multi-head attention in two steps: ``remember`` a source once, then read it with any number of queries."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from np_lightning.errors import UsageError, require_positive

#: cuDNN's attention builds a plan for each new shape, and ours change with every batch.
WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Memory(NamedTuple):
    """A source made ready for queries. Its layout belongs to the attention that made it."""

    keys: Tensor
    values: Tensor
    visible: Tensor | None  # broadcasts to the logits; True where a query may look


def check_heads(width: int, num_heads: int) -> None:
    require_positive(width=width, num_heads=num_heads)
    if width % num_heads:
        raise UsageError(f"width ({width}) must be a multiple of num_heads ({num_heads}).")


def split_heads(tokens: Tensor, num_heads: int) -> Tensor:
    """[B, S, D] -> [B, H, S, D/H]"""
    return tokens.unflatten(-1, (num_heads, -1)).transpose(1, 2)


def head_memory(keys: Tensor, values: Tensor, mask: Tensor | None, num_heads: int) -> Memory:
    """From projected keys and values [B, S, D] and a mask [B, S]."""
    visible = None if mask is None else mask[:, None, None]
    return Memory(split_heads(keys, num_heads), split_heads(values, num_heads), visible)


def attend(queries: Tensor, memory: Memory, scale: float | None = None) -> Tensor:
    """Fused softmax(q kᵀ scale) v for projected queries [B, M, D] and a ``head_memory``."""
    keys, values, visible = memory
    queries = split_heads(queries, keys.shape[1])
    if queries.device.type == "cpu" and torch.is_autocast_enabled("cpu"):
        # On a CPU the fused kernel is several times slower in half precision.
        with torch.autocast("cpu", enabled=False):
            mixed = F.scaled_dot_product_attention(queries.float(), keys.float(), values.float(), visible, scale=scale)
    elif queries.device.type == "cuda":
        with sdpa_kernel(WITHOUT_CUDNN):
            mixed = F.scaled_dot_product_attention(queries, keys, values, visible, scale=scale)
    else:
        mixed = F.scaled_dot_product_attention(queries, keys, values, visible, scale=scale)
    return mixed.transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """Bias-free query, key and value projections, and an output projection with a bias."""

    def __init__(self, width: int, num_heads: int) -> None:
        super().__init__()
        check_heads(width, num_heads)
        self.num_heads = num_heads
        self.scale = (width // num_heads) ** -0.5
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.output = nn.Linear(width, width)

    def remember(self, source: Tensor, mask: Tensor | None) -> Memory:
        return head_memory(self.key(source), self.value(source), mask, self.num_heads)

    def forward(self, tokens: Tensor, memory: Memory) -> Tensor:
        return self.output(attend(self.query(tokens), memory))

    def _fold(self, latents: Tensor, weight: Tensor) -> Tensor:
        """Multiply each head's slice of [B, L, D] by that head's rows of a [D, D] weight: [B, L H, D]."""
        heads = self.num_heads
        return torch.einsum(
            "blhd,hde->blhe", latents.unflatten(-1, (heads, -1)), weight.unflatten(0, (heads, -1))
        ).flatten(1, 2)


class FewKeysAttention(Attention):
    """The same function, for a source of a few unmasked latents.

    The query and output projections are multiplied into the L H keys and values once, instead of being
    applied to every point: (x Wq) kᵀ = x (Wq kᵀ) and (p v) Wo = p (v Wo).
    """

    def __init__(self, width: int, num_heads: int, num_latents: int) -> None:
        super().__init__(width, num_heads)
        self.num_latents = num_latents

    def remember(self, source: Tensor, mask: Tensor | None) -> Memory:
        keys = self._fold(self.key(source) * self.scale, self.query.weight)
        values = self._fold(self.value(source), self.output.weight.T)
        return Memory(keys, values + self.output.bias / self.num_heads, None)  # each head's weights sum to one

    def forward(self, tokens: Tensor, memory: Memory) -> Tensor:
        logits = (memory.keys @ tokens.mT).unflatten(1, (self.num_latents, self.num_heads))  # [B, L, H, M]
        return logits.softmax(dim=1).flatten(1, 2).mT @ memory.values


class FewQueriesAttention(Attention):
    """The same function, when a few latents are the queries.

    The source is never projected: q (x Wk)ᵀ = (q Wkᵀ) xᵀ and p (x Wv) = (p x) Wv.
    """

    def remember(self, source: Tensor, mask: Tensor | None) -> Memory:
        return Memory(source, source, None if mask is None else mask[:, None])

    def forward(self, tokens: Tensor, memory: Memory) -> Tensor:
        logits = self._fold(self.query(tokens) * self.scale, self.key.weight) @ memory.keys.mT  # [B, L H, S]
        if memory.visible is not None:
            logits = logits.masked_fill(~memory.visible, -torch.inf)
        mixed = (logits.softmax(dim=-1) @ memory.values).unflatten(1, (-1, self.num_heads))  # [B, L, H, D]
        by_head = self.value.weight.unflatten(0, (self.num_heads, -1))
        return self.output(torch.einsum("blhe,hde->blhd", mixed, by_head).flatten(2))
