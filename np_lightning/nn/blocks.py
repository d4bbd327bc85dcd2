"""The block that EQTNP, LBANP and the ISANPs are made of."""

from functools import partial
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.errors import require_positive
from np_lightning.nn.attention import Attention, FewKeysAttention, FewQueriesAttention, Memory
from np_lightning.nn.folding import is_foldable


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
        """Its second half."""
        h = self.feedforward_norm(x)
        if is_foldable(self.expand, bias=True):
            # Two products: the halves of one would be strided, and their gradients would have to be joined.
            linear, gate = map(partial(F.linear, h), self.expand.weight.chunk(2), self.expand.bias.chunk(2))
        else:
            linear, gate = self.expand(h).chunk(2, dim=-1)
        return h + self.contract(linear * F.gelu(gate))


class CrossBlock(Block):
    """One set of tokens reads another."""

    def __init__(self, attention: Attention, feedforward: int) -> None:
        super().__init__(attention, feedforward)
        self.source_norm = nn.LayerNorm(attention.output.out_features)

    def remember(self, source: Tensor, mask: Tensor | None = None) -> Memory:
        """A source [B, S, D] with its mask [B, S], made ready for any number of readers."""
        return self.attention.remember(self.source_norm(source), mask)

    def read(self, x: Tensor, memory: Memory) -> Tensor:
        """The new tokens, [B, R, D]."""
        h = self.attention_norm(x)
        return self.feed_forward(h + self.attention(h, memory))

    def forward(self, x: Tensor, source: Tensor | Memory, mask: Tensor | None = None) -> Tensor:
        """``read``, of a source or of what ``remember`` has made of one."""
        return self.read(x, self.remember(source, mask) if isinstance(source, Tensor) else source)


class SelfBlock(Block):
    """A set of tokens reads itself."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        h = self.attention_norm(x)
        return self.feed_forward(h + self.attention(h, self.attention.remember(h, mask)))


class BlockSizes(NamedTuple):
    """Makes blocks, each with the cheapest form of attention for what it connects."""

    width: int
    num_heads: int
    feedforward: int
    num_latents: int = 0
    block_class: type[CrossBlock] = CrossBlock
    attention_class: type[Attention] = Attention

    @property
    def few_latents(self) -> bool:
        """Folding leaves L H numbers per point where a projection makes D. It knows only our own attention."""
        return self.attention_class is Attention and self.num_latents * self.num_heads <= self.width

    def self_block(self) -> SelfBlock:
        return SelfBlock(self.attention_class(self.width, self.num_heads), self.feedforward)

    def points_from_points(self) -> CrossBlock:
        return self.block_class(self.attention_class(self.width, self.num_heads), self.feedforward)

    def latents_from_points(self) -> CrossBlock:
        if not self.few_latents:
            return self.points_from_points()
        return self.block_class(FewQueriesAttention(self.width, self.num_heads), self.feedforward)

    def points_from_latents(self) -> CrossBlock:
        if not self.few_latents:
            return self.points_from_points()
        return self.block_class(FewKeysAttention(self.width, self.num_heads), self.feedforward)
