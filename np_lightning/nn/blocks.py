"""The block that EQTNP, LBANP and the ISANPs are made of."""

from functools import partial
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.errors import require_positive
from np_lightning.nn.attention import Attention, FewKeysAttention, FewQueriesAttention, Memory


class Block(nn.Module):
    """h = LN(x);  x = h + Attention(h, LN(source));  h = LN(x);  x = h + Linear(GEGLU(Linear(h)))

    The residuals are added to the normalised input, as in the code behind the published numbers.
    """

    def __init__(self, attention: Attention, feedforward: int) -> None:
        super().__init__()
        require_positive(feedforward=feedforward)
        width = attention.output.out_features
        self.attention = attention
        self.attention_norm, self.feedforward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.expand, self.contract = nn.Linear(width, 2 * feedforward), nn.Linear(feedforward, width)

    def feed_forward(self, x: Tensor) -> Tensor:
        h = self.feedforward_norm(x)
        # Two products: the halves of one would be strided, and their gradients would have to be joined.
        linear, gate = map(partial(F.linear, h), self.expand.weight.chunk(2), self.expand.bias.chunk(2))
        return h + self.contract(linear * F.gelu(gate))


class CrossBlock(Block):
    def __init__(self, attention: Attention, feedforward: int) -> None:
        super().__init__(attention, feedforward)
        self.source_norm = nn.LayerNorm(attention.output.out_features)

    def remember(self, source: Tensor, mask: Tensor | None = None) -> Memory:
        return self.attention.remember(self.source_norm(source), mask)

    def read(self, x: Tensor, memory: Memory) -> Tensor:
        h = self.attention_norm(x)
        return self.feed_forward(h + self.attention(h, memory))

    def forward(self, x: Tensor, source: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.read(x, self.remember(source, mask))


class SelfBlock(Block):
    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        h = self.attention_norm(x)
        return self.feed_forward(h + self.attention(h, self.attention.remember(h, mask)))


class BlockSizes(NamedTuple):
    """Makes blocks, each with the cheapest form of attention for what it connects."""

    width: int
    num_heads: int
    feedforward: int
    num_latents: int = 0

    @property
    def few_latents(self) -> bool:
        """Folding leaves L H numbers per point where a projection makes D."""
        return self.num_latents * self.num_heads <= self.width

    def self_block(self) -> SelfBlock:
        return SelfBlock(Attention(self.width, self.num_heads), self.feedforward)

    def points_from_points(self) -> CrossBlock:
        return CrossBlock(Attention(self.width, self.num_heads), self.feedforward)

    def latents_from_points(self) -> CrossBlock:
        if not self.few_latents:
            return self.points_from_points()
        return CrossBlock(FewQueriesAttention(self.width, self.num_heads), self.feedforward)

    def points_from_latents(self) -> CrossBlock:
        if not self.few_latents:
            return self.points_from_points()
        return CrossBlock(FewKeysAttention(self.width, self.num_heads, self.num_latents), self.feedforward)
