"""Point-wise networks. Those that touch inputs or outputs stay in full precision."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.errors import UsageError, require_positive

StdTransform = Literal["exp", "softplus"]


class MLP(nn.Sequential):
    """``depth`` linear layers with ReLU between them."""

    def __init__(self, dim_in: int, width: int, dim_out: int, depth: int) -> None:
        require_positive(depth=depth)
        sizes = [dim_in, *[width] * (depth - 1), dim_out]
        layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
        super().__init__(*layers[:-1])


class FullPrecisionMLP(MLP):
    """An MLP that mixed precision leaves alone: bfloat16 moves an input by 0.004 and a reward of 50 by 0.125."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            points = input.to(next(self.parameters()).dtype).flatten(0, -2)  # an in-place ReLU on a view would copy
            return super().forward(points).unflatten(0, input.shape[:-1])


class PositiveStd(nn.Module):
    """floor + (1 - floor) transform(raw)"""

    def __init__(self, floor: float, transform: StdTransform) -> None:
        super().__init__()
        if not 0 <= floor < 1:
            raise UsageError(f"std_floor must lie in [0, 1), got {floor}.")
        self.floor, self.transform = floor, transform

    def forward(self, raw: Tensor) -> Tensor:
        return self.floor + (1 - self.floor) * (raw.exp() if self.transform == "exp" else F.softplus(raw))


class GaussianHead(nn.Module):
    """Features [..., D] -> mean and std, each [..., dy]."""

    def __init__(self, dim_in: int, width: int, dim_y: int, depth: int, std: PositiveStd) -> None:
        super().__init__()
        self.mlp = FullPrecisionMLP(dim_in, width, 2 * dim_y, depth)
        self.std = std

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw_std = self.mlp(features).chunk(2, dim=-1)
        return mean, self.std(raw_std)


class MixtureHead(nn.Module):
    """Features [..., D] -> the means, stds and logits of K components, each [K, ..., dy]."""

    def __init__(self, dim_in: int, width: int, dim_y: int, num_components: int, std: PositiveStd) -> None:
        super().__init__()
        self.mlp = FullPrecisionMLP(dim_in, width, 3 * num_components * dim_y, 2)
        self.std, self.dim_y = std, dim_y
        # Components that start equally wide are slow to take different jobs.
        self.raw_std_offsets = nn.Parameter(torch.linspace(-1.5, -0.5, num_components))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, raw_std, logits = self.mlp(features).unflatten(-1, (3, self.dim_y, -1)).unbind(dim=-3)
        parts = (mean, self.std(raw_std + self.raw_std_offsets), logits)
        mean, std, logits = (part.movedim(-1, 0).contiguous() for part in parts)
        return mean, std, logits
