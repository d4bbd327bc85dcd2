"""TE-TNP's block: attention whose logits come from a network, of the offset between two tokens and their products."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from np_lightning.errors import require_positive
from np_lightning.nn.attention import Attention, Memory, split_heads
from np_lightning.nn.mlp import MLP, FullPrecisionMLP
from np_lightning.nn.recording import recorder
from np_lightning.nn.repeated import RepeatedBlock, hot

#: Pairs of a reader and a source that pass through the logits' network at once, over all tasks.
MAX_PAIRS = 2**20


class Source(NamedTuple):
    memory: Memory
    at: Tensor  # [B, S, dx]


class EquivariantAttention(Attention):
    """The logits of all H heads for reader i and source j are MLP(xᵢ - xⱼ, their H scaled dot products)."""

    def __init__(self, width: int, num_heads: int, dim_x: int, kernel_width: int) -> None:
        super().__init__(width, num_heads)
        self.kernel = FullPrecisionMLP(dim_x + num_heads, kernel_width, num_heads, 3)

    def forward(self, tokens: Tensor, at: Tensor, source: Source) -> Tensor:  # type: ignore[override]
        memory, offsets = source.memory, at[:, :, None] - source.at[:, None]  # [B, R, S, dx]
        products = split_heads(self.query(tokens) * self.scale, self.num_heads) @ memory.keys.mT  # [B, H, R, S]
        logits = self.kernel(torch.cat([offsets, products.movedim(1, -1).to(at.dtype)], dim=-1)).movedim(-1, 1)
        weights = (logits if memory.visible is None else logits.masked_fill(~memory.visible, -torch.inf)).softmax(-1)
        if (listening := recorder()) is not None:
            listening.note(weights)
        return self.output((weights @ memory.values).transpose(1, 2).flatten(2))


class EquivariantBlock(RepeatedBlock):
    """x = x + Attention(LN(x), LN(source));  x = x + MLP(LN(x))"""

    def __init__(self, width: int, num_heads: int, feedforward: int, dim_x: int, kernel_width: int) -> None:
        super().__init__()
        require_positive(feedforward=feedforward, kernel_width=kernel_width)
        self.attention = EquivariantAttention(width, num_heads, dim_x, kernel_width)
        self.attention_norm, self.feedforward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feedforward = MLP(width, feedforward, width, 2)

    def remember(self, tokens: Tensor, at: Tensor, mask: Tensor | None = None) -> Source:
        return Source(self.attention.remember(self.attention_norm(tokens), mask), at)

    def forward(self, x: Tensor, at: Tensor, source: Source) -> Tensor:
        """Readers [B, R, D] at [B, R, dx]."""
        size = max(1, MAX_PAIRS // (len(x) * source.at.shape[1]))
        chunks = zip(x.split(size, dim=1), at.split(size, dim=1), strict=True)
        return torch.cat([self._read(*chunk, source) for chunk in chunks], dim=1)

    @hot
    def _read(self, x: Tensor, at: Tensor, source: Source) -> Tensor:
        x = x + self.attention(self.attention_norm(x), at, source)
        return x + self.feedforward(self.feedforward_norm(x))
