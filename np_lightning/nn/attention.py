"""Multi-head attention in two steps: ``remember`` a source once, then read it with any number of queries."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from np_lightning.errors import UsageError, require_positive
from np_lightning.nn.folding import is_foldable
from np_lightning.nn.recording import recorder

#: cuDNN's attention builds a plan for each new shape, and ours change with every batch.
WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Memory(NamedTuple):
    """A source made ready for queries. Its layout belongs to the attention that made it."""

    keys: Tensor
    values: Tensor
    visible: Tensor | None  # broadcasts to the logits; True where a query may look
    source: Tensor | None = None  # beside folded keys and values, in case a layer changes before they are read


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
    keys, values, visible = memory.keys, memory.values, memory.visible
    queries = split_heads(queries, keys.shape[1])
    if (listening := recorder()) is not None:
        listening.note(_weights(queries, keys, visible, scale))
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


def _weights(queries: Tensor, keys: Tensor, visible: Tensor | None, scale: float | None) -> Tensor:
    """Those that the fused kernel uses. As there, a mask of numbers is added to the logits."""
    logits = queries @ keys.mT * (keys.shape[-1] ** -0.5 if scale is None else scale)
    if visible is not None:
        logits = logits + visible if visible.is_floating_point() else logits.masked_fill(~visible, -torch.inf)
    return logits.softmax(dim=-1, dtype=torch.promote_types(logits.dtype, torch.float32))


class Attention(nn.Module):
    """output(softmax(scale query(tokens) key(source)ᵀ) value(source)), for each head. Only ``output`` has a bias."""

    def __init__(self, width: int, num_heads: int) -> None:
        super().__init__()
        check_heads(width, num_heads)
        self.num_heads = num_heads
        self.scale = (width // num_heads) ** -0.5
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.output = nn.Linear(width, width)

    def remember(self, source: Tensor, mask: Tensor | None) -> Memory:
        """All the work on a source [B, S, D], with a mask [B, S], that does not depend on who reads it."""
        return head_memory(self.key(source), self.value(source), mask, self.num_heads)

    def forward(self, tokens: Tensor, memory: Memory) -> Tensor:
        """[B, R, D] -> what each has read, [B, R, D]"""
        return self.output(attend(self.query(tokens), memory, self.scale))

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

    def _folds(self) -> bool:
        return is_foldable(self.query, bias=False) and is_foldable(self.output, bias=True)

    def remember(self, source: Tensor, mask: Tensor | None) -> Memory:
        if mask is not None or not self._folds():
            return super().remember(source, mask)
        keys = self._fold(self.key(source) * self.scale, self.query.weight)
        values = self._fold(self.value(source), self.output.weight.T)
        values = values + self.output.bias / self.num_heads  # each head's weights sum to one
        return Memory(keys, values, None, None if torch.compiler.is_compiling() else source)

    def forward(self, tokens: Tensor, memory: Memory) -> Tensor:
        if memory.source is not None and not self._folds():
            memory = super().remember(memory.source, None)
        if _is_by_head(memory):
            return super().forward(tokens, memory)
        logits = (memory.keys @ tokens.mT).unflatten(1, (-1, self.num_heads))  # [B, L, H, M]
        return logits.softmax(dim=1).flatten(1, 2).mT @ memory.values


class FewQueriesAttention(Attention):
    """The same function, when a few latents are the queries.

    The source is never projected: q (x Wk)ᵀ = (q Wkᵀ) xᵀ and p (x Wv) = (p x) Wv.
    """

    def remember(self, source: Tensor, mask: Tensor | None) -> Memory:
        if not (is_foldable(self.key, bias=False) and is_foldable(self.value, bias=False)):
            return super().remember(source, mask)
        return Memory(source, source, None if mask is None else mask[:, None])

    def forward(self, tokens: Tensor, memory: Memory) -> Tensor:
        if _is_by_head(memory):
            return super().forward(tokens, memory)
        logits = self._fold(self.query(tokens) * self.scale, self.key.weight) @ memory.keys.mT  # [B, L H, S]
        if memory.visible is not None:
            logits = logits.masked_fill(~memory.visible, -torch.inf)
        mixed = (logits.softmax(dim=-1) @ memory.values).unflatten(1, (-1, self.num_heads))  # [B, L, H, D]
        by_head = self.value.weight.unflatten(0, (self.num_heads, -1))
        return self.output(torch.einsum("blhe,hde->blhd", mixed, by_head).flatten(2))


def _is_by_head(memory: Memory) -> bool:
    """A ``head_memory``, and not a folded one."""
    return memory.keys.ndim == 4
