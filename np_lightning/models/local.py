"""LocalISANP: an ISANP whose pseudo-tokens have locations in input space."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.quasirandom import SobolEngine

from np_lightning.batch import full_mask
from np_lightning.distributions import IndependentNormal
from np_lightning.errors import UsageError, require_positive
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.located import LatentsFromPoints, PointsFromLatents, squared_distances
from np_lightning.nn.mlp import FullPrecisionMLP, GaussianHead, PositiveStd, StdTransform
from np_lightning.nn.repeated import RepeatedBlock, hot, stack

#: Points of each task that pass through a block at once, which bounds the memory of large contexts and queries.
CHUNK = 4096

Memory = tuple[Tensor, Tensor]


class LocalLayer(RepeatedBlock):
    def __init__(self, width: int, num_heads: int, feedforward: int, last: bool) -> None:
        super().__init__()
        self.latent_block = LatentsFromPoints(width, num_heads, feedforward)
        self.context_block = None if last else PointsFromLatents(width, num_heads, feedforward)
        self.query_block = PointsFromLatents(width, num_heads, feedforward)

    @hot
    def encode(
        self, z: Tensor, c: list[Tensor], distances: list[Tensor], masks: list[Tensor]
    ) -> tuple[Tensor, list[Tensor], Memory]:
        z = self.latent_block(z, c, distances, masks)  # Z = Block(Z, C)
        if self.context_block:  # C = Block(C, Z)
            memory = self.context_block.remember(z)
            c = [self.context_block(chunk, memory, near) for chunk, near in zip(c, distances, strict=True)]
        return z, c if self.context_block else [], self.query_block.remember(z)

    @hot
    def decode(self, q: Tensor, memory: Memory, distances: Tensor) -> Tensor:
        return self.query_block(q, memory, distances)  # Q = Block(Q, Z)


class LocalISANP(NeuralProcess):
    """ISANP whose attention favours nearby tokens. A query's cost does not depend on the context's size.

    NaN in ``yc`` means "not observed". A point with no observed output is left out. Reading a partly observed one
    has to be learned, from training data that has such points.

    Args:
        dim_x: Size of an input.
        dim_y: Size of an output.
        num_latents: Pseudo-tokens, L.
        input_range: Where the pseudo-tokens start, evenly spread, along every input.
        width: Size of a token.
        feedforward: Hidden size of the feed-forward networks and the head.
        num_heads: Attention heads.
        num_layers: Layers.
        embedding_depth: Linear layers in each embedding.
        std_floor: The std is floor + (1 - floor) transform(s).
        std_transform: Makes s positive.
    """

    accepts_missing = True

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        num_latents: int = 32,
        input_range: tuple[float, float] = (-2.0, 2.0),
        width: int = 64,
        feedforward: int = 128,
        num_heads: int = 4,
        num_layers: int = 3,
        embedding_depth: int = 3,
        std_floor: float = 0.0,
        std_transform: StdTransform = "exp",
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(num_latents=num_latents, width=width, feedforward=feedforward, num_layers=num_layers)
        low, high = input_range
        if not low < high:
            raise UsageError(f"input_range must have low < high, got [{low}, {high}].")
        self.positions = nn.Parameter(low + (high - low) * _evenly_spread(num_latents, dim_x))
        self.latents = nn.Parameter(0.1 * torch.randn(num_latents, width))
        self.context_embedding = FullPrecisionMLP(dim_x + 2 * dim_y, width, width, embedding_depth)
        self.query_embedding = FullPrecisionMLP(dim_x, width, width, embedding_depth)
        self.layers = stack(LocalLayer(width, num_heads, feedforward, i == num_layers - 1) for i in range(num_layers))
        self.norm = nn.LayerNorm(width)
        self.head = GaussianHead(width, feedforward, dim_y, 2, PositiveStd(std_floor, std_transform))

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Any:
        return self.read_context(self.latents.repeat(len(xc), 1, 1), xc, yc, mask)

    def decode(self, state: Any, xt: Tensor, mask: Tensor | None) -> IndependentNormal:
        return IndependentNormal(*self.answer(state, xt), mask)

    def read_context(
        self, z: Tensor, xc: Tensor, yc: Tensor, mask: Tensor | None, weights: Tensor | None = None
    ) -> list[Memory]:
        missing = yc.isnan()
        points = torch.cat([xc, yc.masked_fill(missing, 0), missing.to(yc.dtype)], dim=-1)
        # Copies, since a compiled layer would be compiled again for views.
        c = [self.context_embedding(chunk).clone() for chunk in points.split(CHUNK, dim=1)]
        distances = [squared_distances(self.positions, chunk, weights) for chunk in xc.split(CHUNK, dim=1)]
        masks = [chunk.clone() for chunk in (full_mask(xc, mask) & ~missing.all(dim=-1)).split(CHUNK, dim=1)]
        memories = []
        for layer in self.layers:
            z, c, memory = layer.encode(z, c, distances, masks)
            memories.append(memory)
        return memories

    def answer(self, memories: list[Memory], xt: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        parts = []
        for chunk in xt.split(CHUNK, dim=1):
            q, distances = self.query_embedding(chunk).clone(), squared_distances(self.positions, chunk, weights)
            for layer, memory in zip(self.layers, memories, strict=True):
                q = layer.decode(q, memory, distances)
            parts.append(self.head(self.norm(q)))
        means, stds = zip(*parts, strict=True)
        return torch.cat(means, dim=1), torch.cat(stds, dim=1)


def _evenly_spread(count: int, dim: int) -> Tensor:
    """[count, dim] in the unit cube: a regular grid along the first axis, and a Sobol sequence along the others."""
    first = (torch.arange(count)[:, None] + 0.5) / count
    return torch.cat([first, SobolEngine(dim).draw(count)[:, :-1] + 0.5 / count], dim=1)
