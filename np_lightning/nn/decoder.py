"""The decoder of the pooling and attentive models."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.errors import UsageError
from np_lightning.likelihoods import Likelihood
from np_lightning.nn.folding import is_untouched
from np_lightning.nn.mlp import Head, PositiveStd


class Decoder(nn.Module):
    """An MLP over two paths' features and the target input, in full precision."""

    def __init__(
        self, dim_x: int, dim_y: int, width: int, depth: int, std: PositiveStd, likelihood: Likelihood
    ) -> None:
        super().__init__()
        if depth < 2:
            raise UsageError(f"decoder_depth must be at least 2, got {depth}.")
        self.first = nn.Linear(2 * width + dim_x, width)
        self.rest = Head(width, width, dim_y, depth - 1, std, likelihood, dim_x)

    def preactivation(self, features: list[Tensor], xt: Tensor) -> Tensor:
        return linear_of_parts([*features, xt], self.first)

    def forward(self, preactivation: Tensor) -> Sequence[Tensor]:
        return self.rest(F.relu(preactivation))


def linear_of_parts(parts: list[Tensor], layer: nn.Linear) -> Tensor:
    """The layer on the concatenated parts, which broadcast: features shared by all targets are multiplied only once."""
    like = next(layer.parameters())
    parts, sizes = [part.to(like.dtype) for part in parts], [part.shape[-1] for part in parts]
    with torch.autocast(like.device.type, enabled=False):
        if not is_untouched(layer, nn.Linear):
            shape = torch.broadcast_shapes(*(part.shape[:-1] for part in parts))
            return layer(torch.cat([part.expand(*shape, -1) for part in parts], dim=-1))
        first, *others = map(F.linear, parts, layer.weight.split(sizes, dim=1))
    total = sum(others, first)
    return total if layer.bias is None else total + layer.bias
