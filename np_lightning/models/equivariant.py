"""Translation-equivariant Transformer Neural Processes (Ashman et al., 2024): TE-TNP, and its pseudo-token form."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.batch import full_mask, masked_mean
from np_lightning.distributions import Prediction
from np_lightning.errors import require_positive
from np_lightning.likelihoods import LikelihoodSpec
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.equivariant import EquivariantBlock, Source
from np_lightning.nn.mlp import FullPrecisionMLP, Head, PositiveStd, StdTransform
from np_lightning.nn.repeated import stack


class EquivariantProcess(NeuralProcess):
    """A token holds no input, and attention reads only offsets, so it predicts alike wherever the context lies.

    Args:
        dim_x: Size of an input.
        dim_y: Size of an output.
        width: Size of a token.
        feedforward: Hidden size of the feed-forward networks and the head.
        num_heads: Attention heads.
        num_layers: Layers.
        kernel_width: Hidden size of the network that gives the logits. It runs once for each pair of tokens.
        std_floor: The std is floor + (1 - floor) transform(s).
        std_transform: Makes s positive.
        likelihood: Of each output, such as mixture, hurdle or categorical(5). By default gaussian.
        accepts_missing: Read NaN in ``yc`` as "not observed".
    """

    follows_context = True

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        width: int = 128,
        feedforward: int = 128,
        num_heads: int = 8,
        num_layers: int = 5,
        kernel_width: int = 32,
        std_floor: float = 0.0,
        std_transform: StdTransform = "softplus",
        likelihood: LikelihoodSpec = None,
        accepts_missing: bool = False,
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(width=width, num_layers=num_layers)
        self.set_outputs(likelihood, accepts_missing)
        self.embedding = FullPrecisionMLP(self.dim_read + 1, width, width, 3)
        self.new_block = partial(EquivariantBlock, width, num_heads, feedforward, dim_x, kernel_width)
        self.query_blocks = stack(self.new_block() for _ in range(num_layers))
        self.norm = nn.LayerNorm(width)
        std = PositiveStd(std_floor, std_transform)
        self.head = Head(width, feedforward, dim_y, 2, std, self.output_likelihood, dim_x)

    def read_context(self, c: Tensor, at: Tensor, mask: Tensor | None) -> list[Source]:
        """What each of the ``query_blocks`` will read. ``at`` is measured from the context's mean input."""
        raise NotImplementedError

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> tuple[Tensor, list[Source]]:
        y, mask = self.read_outputs(yc, mask)
        centre = masked_mean(xc, full_mask(xc, mask))[:, None]
        return centre, self.read_context(self.embedding(F.pad(y, (0, 1))), self._from(centre, xc), mask)

    def decode(self, state: tuple[Tensor, list[Source]], xt: Tensor, mask: Tensor | None) -> Prediction:
        centre, sources = state
        at = self._from(centre, xt)
        is_target = F.pad(at.new_ones(1, 1, 1), (self.dim_read, 0))  # y = 0, and the flag
        q = self.embedding(is_target).repeat(*xt.shape[:2], 1)
        for block, source in zip(self.query_blocks, sources, strict=True):
            q = block(q, at, source)
        return self.head.predict(self.head(self.norm(q)), mask, xt)

    def _from(self, centre: Tensor, x: Tensor) -> Tensor:
        """The difference is taken at the inputs' precision, which may be the higher."""
        return (x - centre).to(self.dtype).to(self.device)


class TETNP(EquivariantProcess):
    """In each layer the context reads itself, and then the targets read it, with the same weights."""

    display_name = "TE-TNP"

    def read_context(self, c: Tensor, at: Tensor, mask: Tensor | None) -> list[Source]:
        sources = []
        for block in self.query_blocks:
            c = block(c, at, block.remember(c, at, mask))  # C = Block(C, C)
            sources.append(block.remember(c, at, mask))  # Q = Block(Q, C)
        return sources


class TEISANP(EquivariantProcess):
    """ISANP with TE-TNP's attention. Its pseudo-tokens lie at learned offsets from the context's mean input.

    Args:
        num_latents: Pseudo-tokens, L.
    """

    display_name = "TE-ISANP"
    token_roles = ("latent_blocks", "query_blocks")

    def __init__(self, dim_x: int = 1, dim_y: int = 1, num_latents: int = 32, **kwargs: Any) -> None:
        require_positive(num_latents=num_latents)
        super().__init__(dim_x=dim_x, dim_y=dim_y, **kwargs)
        self.latents = nn.Parameter(torch.randn(num_latents, *self.norm.normalized_shape))
        self.offsets = nn.Parameter(torch.randn(num_latents, dim_x))
        self.latent_blocks = stack(self.new_block() for _ in self.query_blocks)
        self.context_blocks = stack(self.new_block() for _ in self.query_blocks[1:])  # the last C would feed nothing

    def read_context(self, c: Tensor, at: Tensor, mask: Tensor | None) -> list[Source]:
        z, z_at, sources = self.latents.repeat(len(c), 1, 1), self.offsets.repeat(len(c), 1, 1), []
        for layer, block in enumerate(self.latent_blocks):
            z = block(z, z_at, block.remember(c, at, mask))  # Z = Block(Z, C)
            if layer < len(self.context_blocks):
                c = self.context_blocks[layer](c, at, self.context_blocks[layer].remember(z, z_at))  # C = Block(C, Z)
            sources.append(self.query_blocks[layer].remember(z, z_at))  # Q = Block(Q, Z)
        return sources
