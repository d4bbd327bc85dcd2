"""LBANP, ISANP and ISANP-2, which pass the context through L latents, and EQTNP, which does not.

The equations use Z for the latents, C for the context tokens and Q for the queries.
"""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn

from np_lightning.distributions import Prediction
from np_lightning.errors import require_positive
from np_lightning.likelihoods import LikelihoodSpec
from np_lightning.models.attention_weights import named_like
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.attention import Attention, Memory
from np_lightning.nn.blocks import BlockSizes, CrossBlock
from np_lightning.nn.mlp import FullPrecisionMLP, Head, PositiveStd, StdTransform
from np_lightning.nn.repeated import RepeatedBlock, hot, stack


class Layer(RepeatedBlock):
    """``encode`` advances Z and C and returns what the queries will read. ``decode`` is Q = Block(Q, that)."""

    query_block: CrossBlock
    encode: Callable[..., tuple]

    def __init__(self, sizes: BlockSizes, last: bool) -> None:
        super().__init__()

    @hot
    def decode(self, q: Tensor, memory: Memory) -> Tensor:
        return self.query_block(q, memory)


class ISANPLayer(Layer):
    """Latents read the context, the context reads them back, and queries read the latents."""

    def __init__(self, sizes: BlockSizes, last: bool) -> None:
        super().__init__(sizes, last)
        self.latent_block = sizes.latents_from_points()
        self.context_block = None if last else sizes.points_from_latents()  # the last C would feed nothing
        self.query_block = sizes.points_from_latents()

    @hot
    def encode(self, z: Tensor, c: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Memory]:
        z = self.latent_block(z, c, mask)  # Z = Block(Z, C)
        c = self.context_block(c, z) if self.context_block else c  # C = Block(C, Z)
        return z, c, self.query_block.remember(z)  # Q = Block(Q, Z)


class ISANP2Layer(Layer):
    def __init__(self, sizes: BlockSizes, last: bool) -> None:
        super().__init__(sizes, last)
        self.latent_block = sizes.latents_from_points()
        self.context_block = sizes.points_from_latents()
        self.query_block = sizes.points_from_points()

    @hot
    def encode(self, z: Tensor, c: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Memory]:
        z = self.latent_block(z, c, mask)  # Z = Block(Z, C)
        c = self.context_block(c, z)  # C = Block(C, Z)
        return z, c, self.query_block.remember(c, mask)  # Q = Block(Q, C)


class LBANPLayer(Layer):
    def __init__(self, sizes: BlockSizes, last: bool) -> None:
        super().__init__(sizes, last)
        self.latent_block = sizes.latents_from_points()
        self.self_block = sizes.self_block()
        self.query_block = sizes.points_from_latents()

    @hot
    def encode(self, z: Tensor, c: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Memory]:
        z = self.latent_block(z, c, mask)  # Z = Block(Z, C)
        z = self.self_block(z)  # Z = self Block(Z)
        return z, c, self.query_block.remember(z)  # Q = Block(Q, Z)


class EQTNPLayer(Layer):
    def __init__(self, sizes: BlockSizes, last: bool) -> None:
        super().__init__(sizes, last)
        self.query_block = sizes.points_from_points()
        self.self_block = None if last else sizes.self_block()

    @hot
    def encode(self, c: Tensor, mask: Tensor | None) -> tuple[Tensor, Memory]:
        memory = self.query_block.remember(c, mask)  # Q = Block(Q, C)
        return self.self_block(c, mask) if self.self_block else c, memory  # C = self Block(C)


class QueryStackProcess(NeuralProcess):
    """Embeds context and queries apart. Queries then read one memory per layer, and never each other."""

    #: What it is made of. A subclass swaps a part by naming another class.
    layer_class: ClassVar[type[Layer]]
    block_class: ClassVar[type[CrossBlock]] = CrossBlock
    attention_class: ClassVar[type[Attention]] = Attention

    def __init__(
        self,
        dim_x: int,
        dim_y: int,
        sizes: BlockSizes,
        num_layers: int,
        embedding_depth: int,
        std_floor: float,
        std_transform: StdTransform,
        likelihood: LikelihoodSpec = None,
        accepts_missing: bool = False,
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(width=sizes.width, num_layers=num_layers, embedding_depth=embedding_depth)
        self.set_outputs(likelihood, accepts_missing)
        self.context_embedding = FullPrecisionMLP(dim_x + self.dim_read, sizes.width, sizes.width, embedding_depth)
        self.query_embedding = FullPrecisionMLP(dim_x, sizes.width, sizes.width, embedding_depth)
        sizes = sizes._replace(block_class=self.block_class, attention_class=self.attention_class)
        self.layers = stack(self.layer_class(sizes, index == num_layers - 1) for index in range(num_layers))
        self.norm = nn.LayerNorm(sizes.width)
        std = PositiveStd(std_floor, std_transform)
        self.head = Head(sizes.width, sizes.feedforward, dim_y, 2, std, self.output_likelihood, dim_x)

    def decode(self, state: list[Memory], xt: Tensor, mask: Tensor | None) -> Prediction:
        q = self.query_embedding(xt)
        for layer, memory in zip(self.layers, state, strict=True):
            q = layer.decode(q, memory)
        return self.head.predict(self.head(self.norm(q)), mask, xt)


class PseudoTokenProcess(QueryStackProcess):
    """Conditioning is linear in the context's size.

    Args:
        dim_x: Size of an input.
        dim_y: Size of an output.
        num_latents: Pseudo-tokens, L.
        width: Size of a token.
        feedforward: Hidden size of the feed-forward networks and the head.
        num_heads: Attention heads.
        num_layers: Layers.
        embedding_depth: Linear layers in each embedding.
        std_floor: The std is floor + (1 - floor) transform(s).
        std_transform: Makes s positive.
        likelihood: Of each output, such as mixture, hurdle or categorical(5). By default gaussian.
        accepts_missing: Read NaN in ``yc`` as "not observed".
    """

    token_roles = "latent_block", "query_block"

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        num_latents: int = 8,
        width: int = 64,
        feedforward: int = 128,
        num_heads: int = 4,
        num_layers: int = 6,
        embedding_depth: int = 4,
        std_floor: float = 0.0,
        std_transform: StdTransform = "exp",
        likelihood: LikelihoodSpec = None,
        accepts_missing: bool = False,
    ) -> None:
        require_positive(num_latents=num_latents)
        sizes = BlockSizes(width, num_heads, feedforward, num_latents)
        super().__init__(
            dim_x, dim_y, sizes, num_layers, embedding_depth, std_floor, std_transform, likelihood, accepts_missing
        )
        self.latents = nn.Parameter(torch.randn(num_latents, width))

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> list[Memory]:
        z = self.latents.repeat(xc.shape[0], 1, 1)
        y, mask = self.read_outputs(yc, mask)
        c = self.context_embedding(torch.cat([xc, y], dim=-1))
        memories = []
        for layer in self.layers:
            z, c, memory = layer.encode(z, c, mask)
            memories.append(memory)
        return memories


class ISANP(PseudoTokenProcess):
    """Induced Set Attentive NP: latents and context read each other, and queries read the latents."""

    layer_class = ISANPLayer


class ISANP2(PseudoTokenProcess):
    """ISANP whose queries read the context tokens, at a cost linear in the context's size."""

    display_name = "ISANP-2"
    layer_class = ISANP2Layer

    def token_attention(self, weights: dict[str, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """A target reads the latents through the context tokens that have read them."""
        reads, of_queries = super().token_attention(weights)
        pairs = zip(of_queries, named_like(weights, "context_block"), strict=True)
        return reads, [queries.mean(dim=1, keepdim=True) @ context for queries, context in pairs]


class LBANP(PseudoTokenProcess):
    """Latent Bottlenecked Attentive NP: latents read a fixed context embedding, then each other."""

    layer_class = LBANPLayer


class EQTNP(QueryStackProcess):
    """Efficient-query TNP: full self-attention over the context, which the queries read.

    Args:
        dim_x: Size of an input.
        dim_y: Size of an output.
        width: Size of a token.
        feedforward: Hidden size of the feed-forward networks and the head.
        num_heads: Attention heads.
        num_layers: Layers.
        embedding_depth: Linear layers in each embedding.
        std_floor: The std is floor + (1 - floor) transform(s).
        std_transform: Makes s positive.
        likelihood: Of each output, such as mixture, hurdle or categorical(5). By default gaussian.
        accepts_missing: Read NaN in ``yc`` as "not observed".
    """

    layer_class = EQTNPLayer

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        width: int = 64,
        feedforward: int = 128,
        num_heads: int = 4,
        num_layers: int = 6,
        embedding_depth: int = 4,
        std_floor: float = 0.0,
        std_transform: StdTransform = "exp",
        likelihood: LikelihoodSpec = None,
        accepts_missing: bool = False,
    ) -> None:
        sizes = BlockSizes(width, num_heads, feedforward)
        super().__init__(
            dim_x, dim_y, sizes, num_layers, embedding_depth, std_floor, std_transform, likelihood, accepts_missing
        )

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> list[Memory]:
        y, mask = self.read_outputs(yc, mask)
        c = self.context_embedding(torch.cat([xc, y], dim=-1))
        memories = []
        for layer in self.layers:
            c, memory = layer.encode(c, mask)
            memories.append(memory)
        return memories
