"""LocalISANP: an ISANP whose pseudo-tokens have locations in input space."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.quasirandom import SobolEngine

from np_lightning.batch import observed_points
from np_lightning.distributions import Prediction
from np_lightning.errors import UsageError, require_positive
from np_lightning.likelihoods import LikelihoodSpec
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.chunks import CHUNK, chunks_of, over_chunks
from np_lightning.nn.located import OUT_OF_REACH, LatentsFromPoints, LocatedSizes, PointsFromLatents, squared_distances
from np_lightning.nn.mlp import FullPrecisionMLP, Head, PositiveStd, StdTransform
from np_lightning.nn.repeated import RepeatedBlock, hot, stack

Memory = tuple[Tensor, Tensor]


class LocalLayer(RepeatedBlock):
    def __init__(self, sizes: LocatedSizes, last: bool, queried: bool) -> None:
        super().__init__()
        self.latent_block = LatentsFromPoints(sizes)
        self.context_block = None if last else PointsFromLatents(sizes)
        self.query_block = PointsFromLatents(sizes) if queried else None

    @hot
    def encode(self, z: Tensor, c: list[Tensor], distances: list[Tensor]) -> tuple[Tensor, list[Tensor], Memory | None]:
        z = self.latent_block(z, c, distances)  # Z = Block(Z, C)
        if self.context_block:  # C = Block(C, Z)
            memory = self.context_block.remember(z)
            c = [self.context_block(chunk, memory, near) for chunk, near in zip(c, distances, strict=True)]
        else:
            c = []  # the last layer's points feed nothing
        return z, c, self.query_block.remember(z) if self.query_block else None

    @hot
    def decode(self, q: Tensor, memory: Memory, distances: Tensor) -> Tensor:
        assert self.query_block is not None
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
        num_components: Gaussians in the mixture that predicts each output. The floor holds for each of them.
        query_layers: Queries read only this many of the last layers, which makes them cheaper. By default all.
        gated: GEGLU in place of GELU in the feed-forward networks.
        initial_scales: The distances over which a block's narrowest and widest heads attend at first.
        compress_outputs: Read asinh(y) and predict means through sinh, for outputs of very different sizes.
        likelihood: Of each output, such as hurdle or categorical(5). By default num_components Gaussians.
        accepts_missing: With False, NaN in ``yc`` is refused.
    """

    accepts_missing = True
    token_roles = "latent_block", "query_block"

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
        num_components: int = 1,
        query_layers: int | None = None,
        gated: bool = False,
        initial_scales: tuple[float, float] = (0.15, 1.5),
        compress_outputs: bool = False,
        likelihood: LikelihoodSpec = None,
        accepts_missing: bool = True,
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(num_latents=num_latents, width=width, feedforward=feedforward, num_layers=num_layers)
        query_layers = num_layers if query_layers is None else query_layers
        require_positive(query_layers=query_layers, initial_scales=min(initial_scales))
        sizes = LocatedSizes(width, num_heads, feedforward, gated, initial_scales)
        low, high = input_range
        if not low < high:
            raise UsageError(f"input_range must have low < high, got [{low}, {high}].")
        self.set_outputs(likelihood, num_components=num_components)
        self.accepts_missing = accepts_missing
        if compress_outputs and not self.output_likelihood.location_scale:
            raise UsageError(f"compress_outputs needs a location, which the likelihood {self.output_likelihood} lacks.")
        self.compress_outputs = compress_outputs
        self.positions = nn.Parameter(low + (high - low) * _evenly_spread(num_latents, dim_x))
        self.latents = nn.Parameter(0.1 * torch.randn(num_latents, width))
        self.context_embedding = FullPrecisionMLP(dim_x + 2 * self.dim_features, width, width, embedding_depth)
        self.query_embedding = FullPrecisionMLP(dim_x, width, width, embedding_depth)
        self.layers = stack(LocalLayer(sizes, left == 1, left <= query_layers) for left in range(num_layers, 0, -1))
        self.norm = nn.LayerNorm(width)
        std = PositiveStd(std_floor, std_transform)
        self.head = Head(width, feedforward, dim_y, 2, std, self.output_likelihood, dim_x)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Any:
        return self.read_context(self.latents.repeat(xc.shape[0], 1, 1), xc, yc, mask)

    def decode(self, state: Any, xt: Tensor, mask: Tensor | None) -> Prediction:
        return self.head.predict(self.answer(state, xt), mask, xt)

    def read_context(
        self, z: Tensor, xc: Tensor, yc: Tensor, mask: Tensor | None, weights: Tensor | None = None
    ) -> list[Memory]:
        y = self.output_features(yc.asinh() if self.compress_outputs else yc)
        points = torch.cat([xc, y.masked_fill(y.isnan(), 0), y.isnan().to(y.dtype)], dim=-1)
        # Copies, since a compiled layer would be compiled again for views.
        c = [self.context_embedding(chunk).clone() for chunk in chunks_of(points, CHUNK)]
        seen = observed_points(yc, mask)
        distances = [
            squared_distances(self.positions, chunk, weights).where(real[:, None, None], OUT_OF_REACH)
            for chunk, real in zip(chunks_of(xc, CHUNK), chunks_of(seen, CHUNK), strict=True)
        ]
        memories = []
        for layer in self.layers:
            z, c, memory = layer.encode(z, c, distances)
            if memory:
                memories.append(memory)
        return memories

    def answer(self, memories: list[Memory], xt: Tensor, weights: Tensor | None = None) -> list[Tensor]:
        """The likelihood's parameters."""
        queried = [layer for layer in self.layers if layer.query_block]

        def of_chunk(chunk: Tensor) -> list[Tensor]:
            q, distances = self.query_embedding(chunk).clone(), squared_distances(self.positions, chunk, weights)
            for layer, memory in zip(queried, memories, strict=True):
                q = layer.decode(q, memory, distances)
            return self.head(self.norm(q))

        mean, *rest = over_chunks(of_chunk, xt, CHUNK)
        return [mean.sinh() if self.compress_outputs else mean, *rest]


def _evenly_spread(count: int, dim: int) -> Tensor:
    """[count, dim] in the unit cube: a regular grid along the first axis, and a Sobol sequence along the others."""
    points = torch.empty(count, dim)
    points[:, 0] = (torch.arange(count) + 0.5) / count
    points[:, 1:] = SobolEngine(dim).draw(count)[:, :-1] + 0.5 / count
    return points
