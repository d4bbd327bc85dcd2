"""StreamISANP: an ISANP whose pseudo-tokens read each point once, so that new points can be added to a context."""

import math
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from np_lightning.batch import Batch, observed_points
from np_lightning.distributions import Prediction
from np_lightning.errors import UsageError, require_positive
from np_lightning.likelihoods import LikelihoodSpec
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.chunks import CHUNK, chunks_of, over_chunks
from np_lightning.nn.located import LocatedSizes
from np_lightning.nn.mlp import FullPrecisionMLP, Head, PositiveStd, StdTransform
from np_lightning.nn.relative import RelativeBlock
from np_lightning.nn.repeated import stack
from np_lightning.runtime.devices import float64_device


class Summary(NamedTuple):
    """All that is kept of a context. Its size does not depend on the context's."""

    sums: Tensor  # [reading blocks, B, L, *sums_shape]
    tokens: list[Tensor]  # [B, L, D] for each layer that queries read


class StreamISANP(NeuralProcess):
    """Its pseudo-tokens keep only sums over the context, so ``update`` is exact and its cost does not grow.

    The tokens lie on a fixed grid and start alike. They take their sums, then read each other, and queries read them.
    NaN in ``yc`` means "not observed".

    Args:
        dim_x: Size of an input.
        dim_y: Size of an output.
        num_latents: Pseudo-tokens, L. With several inputs, the largest grid of equal sides that has no more.
        input_range: The ends of the grid, along every input. Points far outside it are not read.
        width: Size of a token.
        feedforward: Hidden size of the feed-forward networks and the head.
        num_heads: Attention heads.
        reading_blocks: Blocks that take sums over the context.
        num_layers: Layers in which the tokens then read each other.
        query_layers: Queries read this many of the last layers.
        embedding_depth: Linear layers in the embedding of an output.
        initial_scales: The distances over which a block's narrowest and widest heads attend at first. A reading block
            starts at a half of the one and a quarter of the other.
        num_components: Gaussians in the mixture that predicts each output.
        std_floor: Each one's std is floor + (1 - floor) transform(s).
        std_transform: Makes s positive.
        likelihood: Of each output, such as hurdle or categorical(5). By default num_components Gaussians.
        accepts_missing: With False, NaN in ``yc`` is refused.
    """

    accepts_missing = True
    token_roles = "reading_blocks", "query_blocks"
    positions: Tensor  # [1, L, dx]

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        num_latents: int = 32,
        input_range: tuple[float, float] = (-2.0, 2.0),
        width: int = 64,
        feedforward: int = 96,
        num_heads: int = 4,
        reading_blocks: int = 2,
        num_layers: int = 3,
        query_layers: int = 2,
        embedding_depth: int = 2,
        initial_scales: tuple[float, float] = (0.12, 0.9),
        num_components: int = 3,
        std_floor: float = 0.0,
        std_transform: StdTransform = "exp",
        likelihood: LikelihoodSpec = None,
        accepts_missing: bool = True,
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(num_latents=num_latents, width=width, feedforward=feedforward, reading_blocks=reading_blocks)
        require_positive(num_layers=num_layers, query_layers=query_layers, initial_scales=min(initial_scales))
        self.set_outputs(likelihood, num_components=num_components)
        self.accepts_missing = accepts_missing
        self.register_buffer("positions", _grid(num_latents, dim_x, *input_range)[None], persistent=False)
        sizes = LocatedSizes(width, num_heads, feedforward, True, initial_scales)
        narrower = sizes._replace(initial_scales=(initial_scales[0] / 2, initial_scales[1] / 4))
        self.token, self.query = (nn.Parameter(0.1 * torch.randn(width)) for _ in range(2))
        self.embedding = FullPrecisionMLP(2 * self.dim_features, width, width, embedding_depth)
        self.reading_blocks = stack(RelativeBlock(narrower, dim_x) for _ in range(reading_blocks))
        self.token_blocks = stack(RelativeBlock(sizes, dim_x) for _ in range(num_layers))
        self.query_blocks = stack(RelativeBlock(sizes, dim_x) for _ in range(min(query_layers, num_layers)))
        self.norm = nn.LayerNorm(width)
        std = PositiveStd(std_floor, std_transform)
        self.head = Head(width, feedforward, dim_y, 2, std, self.output_likelihood, dim_x)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Summary:
        return self.state_from_sums(self._sums(xc, yc, mask))

    def extend(self, state: Summary, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Summary:
        # Gradients stop at the earlier points, since their graph would grow with every update.
        return self.state_from_sums(_added(state.sums.detach(), self._sums(xc, yc, mask)))

    def decode(self, state: Summary, xt: Tensor, mask: Tensor | None) -> Prediction:
        def answer(x: Tensor) -> list[Tensor]:
            q = self.query.repeat(*x.shape[:2], 1)
            for block, z in zip(self.query_blocks, state.tokens, strict=True):
                q = self._read_tokens(block, q, x, z)  # Q = Block(Q, Z)
            return self.head(self.norm(q))

        return self.head.predict(over_chunks(answer, xt, CHUNK), mask, xt)

    def join_attention(self, name: str, pieces: list[Tensor], state: Summary, batch: Batch) -> Tensor | None:
        if not name.startswith("reading_blocks"):
            return super().join_attention(name, pieces, state, batch)
        return torch.cat([*(piece[..., :-1] for piece in pieces), pieces[0][..., -1:]], dim=-1)  # chunks of sources

    def _sums(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Tensor:
        """S = Σ Read(Z₀, point). The starting tokens Z₀ depend on no point, so neither does any other point's term."""
        features, seen = self.output_features(yc), observed_points(yc, mask).to(xc.dtype)
        missing = features.isnan()
        outputs = torch.cat([features.masked_fill(missing, 0), missing.to(yc.dtype)], dim=-1)
        z = self._starting_tokens(xc.shape[0])

        def read(x: Tensor, y: Tensor, window: Tensor) -> Tensor:
            c = self.embedding(y).clone()  # a compiled block wants no views
            return torch.stack([block.sums(z, c, self.positions, x, window[:, None]) for block in self.reading_blocks])

        return reduce(_added, map(read, *(chunks_of(part, CHUNK) for part in (xc, outputs, seen))))

    def state_from_sums(self, sums: Tensor) -> Summary:
        z = self._starting_tokens(sums.shape[1])
        for block, own in zip(self.reading_blocks, sums.to(z.dtype).to(z.device), strict=True):
            z = block.absorb(z, own)  # Z = Block(Z, S)
        layers = []
        for block in self.token_blocks:
            z = self._read_tokens(block, z, self.positions, z)  # Z = Block(Z, Z)
            layers.append(z)
        return Summary(sums, layers[-len(self.query_blocks) :])

    def _starting_tokens(self, num_tasks: int) -> Tensor:
        return self.token.repeat(num_tasks, self.positions.shape[1], 1)

    def _read_tokens(self, block: RelativeBlock, readers: Tensor, at: Tensor, z: Tensor) -> Tensor:
        everywhere = at.new_ones(z.shape[0], 1, 1)
        return block.absorb(readers, block.sums(readers, z, at, self.positions, everywhere))


def _added(earlier: Tensor, later: Tensor) -> Tensor:
    """In float64, since float32 stops counting at 2²⁴. A training context of one chunk never comes here."""
    wide = float64_device(later.device)
    return earlier.to(wide).double() + later.to(wide).double()


def _grid(most: int, dim: int, low: float, high: float) -> Tensor:
    """[L, dim]: the largest regular grid of at most that many nodes, with nodes at both ends of every input."""
    if not low < high:
        raise UsageError(f"input_range must have low < high, got [{low}, {high}].")
    if math.log2(most) < dim:
        raise UsageError(f"A grid over {dim} inputs needs num_latents of 2^{dim} or more. LocalISANP needs no grid.")
    side = int((most + 0.5) ** (1 / dim))  # the half keeps an exact root from rounding down
    return torch.cartesian_prod(*[torch.linspace(low, high, side)] * dim).reshape(-1, dim)
