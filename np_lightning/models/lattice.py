"""LatticeISANP: an ISANP whose pseudo-tokens lie on a lattice that follows the context."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.batch import Batch, full_mask, observed_points
from np_lightning.distributions import Prediction
from np_lightning.errors import UsageError, require_positive
from np_lightning.likelihoods import LikelihoodSpec
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.lattice import MAX_POINTS, Lattice, Patch
from np_lightning.nn.located import LocatedSizes, with_nothing
from np_lightning.nn.mlp import FullPrecisionMLP, Head, PositiveStd, StdTransform
from np_lightning.nn.relative import RelativeBlock
from np_lightning.nn.repeated import stack


class LatticeISANP(NeuralProcess):
    """It reads offsets between inputs and never an input itself, so it predicts alike wherever the context lies.

    A token reads only the points within ``reach``, and a point only the tokens. So conditioning is linear in the
    context's size, whatever its width, and a query's cost is constant. NaN in ``yc`` means "not observed".

    Args:
        dim_x: Size of an input: 1 or 2.
        dim_y: Size of an output.
        spacing: The distance between pseudo-tokens.
        margin: How far they go beyond the context's ends.
        reach: The distance at which attention has faded to nothing.
        max_tokens: A context whose range spans more is refused, and so is a batch that needs more near its points.
        width: Size of a token.
        feedforward: Hidden size of the feed-forward networks and the head.
        num_heads: Attention heads.
        num_layers: Layers.
        query_layers: Queries read this many of the last layers.
        embedding_depth: Linear layers in the embedding of an output.
        initial_scales: The distances over which a block's narrowest and widest heads attend at first.
        num_components: Gaussians in the mixture that predicts each output.
        std_floor: Each one's std is floor + (1 - floor) transform(s).
        std_transform: Makes s positive.
        likelihood: Of each output, such as hurdle or categorical(5). By default num_components Gaussians.
        accepts_missing: With False, NaN in ``yc`` is refused.
    """

    accepts_missing = True
    follows_context = True
    static_shapes = False
    token_roles = "token_blocks", "query_blocks"

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        spacing: float = 0.15,
        margin: float = 0.4,
        reach: float = 2.0,
        max_tokens: int = 2_000_000,
        width: int = 64,
        feedforward: int = 96,
        num_heads: int = 4,
        num_layers: int = 4,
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
        require_positive(spacing=spacing, max_tokens=max_tokens, width=width, feedforward=feedforward)
        require_positive(num_layers=num_layers, query_layers=query_layers, initial_scales=min(initial_scales))
        if dim_x > 2:
            raise UsageError(f"LatticeISANP takes one or two inputs, not {dim_x}. LocalISANP takes more.")
        if margin < 0 or reach <= spacing:
            raise UsageError(f"margin must not be negative, and reach must exceed spacing. Got {margin} and {reach}.")
        self.set_outputs(likelihood, num_components=num_components)
        self.accepts_missing = accepts_missing
        self.spacing, self.margin, self.reach, self.max_tokens = spacing, margin, reach, max_tokens
        sizes = LocatedSizes(width, num_heads, feedforward, True, initial_scales)
        self.token, self.query = (nn.Parameter(0.1 * torch.randn(width)) for _ in range(2))
        self.embedding = FullPrecisionMLP(2 * self.dim_features, width, width, embedding_depth)
        self.token_blocks, self.context_blocks, self.query_blocks = (
            stack(RelativeBlock(sizes, dim_x) for _ in range(count))
            for count in (num_layers, num_layers - 1, min(query_layers, num_layers))
        )
        self.norm = nn.LayerNorm(width)
        std = PositiveStd(std_floor, std_transform)
        self.head = Head(width, feedforward, dim_y, 2, std, self.output_likelihood, dim_x)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> tuple[Lattice, list[Tensor]]:
        y, seen = self.output_features(yc), observed_points(yc, mask).to(xc.device)
        lattice = Lattice.around(xc, seen, self.spacing, self.margin, self.max_tokens)
        lattice = lattice.near(xc, seen, self.reach, self.max_tokens)
        patches = lattice.patches(xc, seen, self.reach, self.token)
        outputs = torch.cat([y.masked_fill(y.isnan(), 0), y.isnan().to(y.dtype)], dim=-1)
        c = [self.embedding(patch.take(outputs)).clone() for patch in patches]  # a compiled block wants no views
        z = self.token.repeat(lattice.num_tokens, 1)
        kept: list[Tensor] = []  # the layers that queries read
        for layer, block in enumerate(self.token_blocks):
            z = _tokens_from_points(block, z, c, patches)  # Z = Block(Z, C)
            if layer >= len(self.token_blocks) - len(self.query_blocks):
                kept.append(z)
            if layer < len(self.context_blocks):
                for index, patch in enumerate(patches):
                    c[index] = _points_from_tokens(self.context_blocks[layer], c[index], z, patch)  # C = Block(C, Z)
        return lattice, kept

    def decode(self, state: tuple[Lattice, list[Tensor]], xt: Tensor, mask: Tensor | None) -> Prediction:
        lattice, kept = state
        answers, places = [], []
        for patch in lattice.patches(xt, full_mask(xt, None), self.reach, self.token):
            q = self.query.repeat(*patch.points.shape, 1)
            for block, z in zip(self.query_blocks, kept, strict=True):
                q = _points_from_tokens(block, q, z, patch)  # Q = Block(Q, Z)
            answers.append(self.head(self.norm(q).flatten(0, 1)))
            places.append(patch.points.flatten())
        order = torch.cat(places).argsort()[-xt.shape[0] * xt.shape[1] :]  # the unfilled slots come first
        parts = (torch.cat(each, dim=-2).index_select(-2, order) for each in zip(*answers, strict=True))
        return self.head.predict([part.unflatten(-2, xt.shape[:2]) for part in parts], mask, xt)

    def join_attention(
        self, name: str, pieces: list[Tensor], state: tuple[Lattice, list[Tensor]], batch: Batch
    ) -> Tensor:
        """A piece is a patch's. Whole, the weights are between all of a task's points and nodes, row by row."""
        lattice, by_tokens = state[0]._replace(held=None), name.startswith("token_blocks")
        x, real = batch.xc, observed_points(batch.yc, batch.context_mask).to(batch.xc.device)
        if name.startswith("query_blocks"):
            x, real = batch.xt, full_mask(batch.xt, None)
        nothing, num_points = self.get_parameter(f"{name}.nothing").exp(), x.shape[1]
        whole = nothing.new_zeros(lattice.size, num_points, len(nothing))
        for piece, patch in zip(pieces, lattice.patches(x, real, self.reach, self.token), strict=True):
            weights = piece[..., :-1] if by_tokens else piece[..., :-1].mT  # [G, H, L, P], zero at unfilled slots
            places = patch.nodes[:, :, None], patch.points[:, None] % num_points
            whole.index_put_(places, weights.movedim(1, -1), accumulate=True)
        whole = whole.unflatten(0, (len(x), -1)).movedim(-1, 1)
        return with_nothing(whole if by_tokens else whole.mT, nothing)


def _tokens_from_points(block: RelativeBlock, z: Tensor, c: list[Tensor], patches: list[Patch]) -> Tensor:
    sums = z.new_zeros(len(z), *block.sums_shape)
    for points, patch in zip(c, patches, strict=True):
        read = block.sums(
            F.embedding(patch.nodes, z), points, patch.node_positions, patch.point_positions, patch.window()
        )
        sums.index_add_(0, patch.nodes.flatten(), read.flatten(0, 1).to(sums.dtype))
    # With no gradient to keep, tokens overwrite the sums, which are wider: each lands on sums that were already read.
    updated = torch.empty_like(z) if torch.is_grad_enabled() else sums.flatten()[: z.numel()].view_as(z)
    for start in range(0, len(z), MAX_POINTS):
        part = slice(start, start + MAX_POINTS)
        updated[part] = block.absorb(z[None, part], sums[None, part])[0]
    return updated


def _points_from_tokens(block: RelativeBlock, points: Tensor, z: Tensor, patch: Patch) -> Tensor:
    tokens, window = F.embedding(patch.nodes, z), patch.window().mT.contiguous()
    return block.absorb(points, block.sums(points, tokens, patch.point_positions, patch.node_positions, window))
