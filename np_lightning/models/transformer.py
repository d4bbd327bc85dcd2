"""Transformer Neural Processes: TNP-D, TNP-ND and TNP-A.

The published form runs context and targets through one masked (N + M)² attention. No token there looks at a
target, so the context's keys and values can be computed alone and kept, which is the same function.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.distributions import IndependentNormal, Prediction
from np_lightning.errors import require_positive
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.attention import Memory
from np_lightning.nn.encoder_layer import EncoderLayer
from np_lightning.nn.mlp import FullPrecisionMLP, GaussianHead, PositiveStd, StdTransform


class TransformerProcess(NeuralProcess):
    """One embedding for (x, y) and (x, 0), under a stack of encoder layers.

    Args:
        dim_x: Size of an input.
        dim_y: Size of an output.
        width: Size of a token.
        feedforward: Hidden size of the feed-forward networks and the head.
        num_heads: Attention heads.
        num_layers: Layers.
        embedding_depth: Linear layers in the embedding.
        std_floor: The std is floor + (1 - floor) transform(s).
        std_transform: Makes s positive.
    """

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
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(width=width, num_layers=num_layers, embedding_depth=embedding_depth)
        self.embedding = FullPrecisionMLP(dim_x + dim_y, width, width, embedding_depth)
        self.layers = nn.ModuleList(EncoderLayer(width, num_heads, feedforward) for _ in range(num_layers))
        self.head = GaussianHead(width, feedforward, dim_y, 2, PositiveStd(std_floor, std_transform))

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> list[Memory]:
        c = self.embedding(torch.cat([xc, yc], dim=-1))
        memories = []
        for layer in self.layers[:-1]:
            c, memory = layer.self_attend(c, mask)
            memories.append(memory)
        return [*memories, self.layers[-1].remember(c, mask)]

    def embed_queries(self, xt: Tensor) -> Tensor:
        return self.embedding(F.pad(xt, (0, self.dim_y)))

    def target_features(self, state: list[Memory], xt: Tensor) -> Tensor:
        q = self.embed_queries(xt)
        for layer, memory in zip(self.layers, state, strict=True):
            q = layer.read(q, memory)
        return q


class TNPD(TransformerProcess):
    """TNP with an independent Gaussian at each target."""

    display_name = "TNP-D"

    def decode(self, state: list[Memory], xt: Tensor, mask: Tensor | None) -> Prediction:
        return IndependentNormal(*self.head(self.target_features(state, xt)), mask)
