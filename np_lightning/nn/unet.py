"""ConvCNP's U-Net, over one or two inputs."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.nn.folding import is_untouched
from np_lightning.nn.repeated import stack


class UNet(nn.Module):
    """Features beyond a task's own grid are cleared at every level, which is the zero padding that it would get alone.

    Kernels are kept as linear layers over a patch, so that Muon trains them as it does other models' matrices.
    """

    def __init__(self, dim: int, width: int, levels: int, kernel_size: int) -> None:
        super().__init__()
        self.kernel, self.padding = (kernel_size,) * dim, kernel_size // 2
        taps = math.prod(self.kernel)
        self.down = stack(nn.Linear(width * taps, width) for _ in range(levels))
        self.up = stack(nn.Linear(width * taps * (2 if level else 1), width) for level in range(levels))
        self.output = nn.Linear(2 * width, width)
        for layer in (*self.down, *self.up):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")

    def forward(self, features: Tensor, inside: Tensor) -> Tensor:
        """[B, width, *shape] -> the same"""
        flat = len(self.kernel) == 1
        h, skipped = features * inside, []
        for layer in self.down:
            skipped.append((h, inside))
            inside = inside[..., ::2] if flat else inside[..., ::2, ::2]
            h = self._over_patches(layer, h, grow=False).relu() * inside
        for layer, (skip, inside) in zip(self.up, reversed(skipped), strict=True):
            h = self._over_patches(layer, h, grow=True).relu() * inside
            h = torch.cat([h, skip], dim=1)
        return self.output(h.movedim(1, -1)).movedim(-1, 1) * inside

    def _over_patches(self, layer: nn.Linear, h: Tensor, grow: bool) -> Tensor:
        if is_untouched(layer, nn.Linear):
            return self._convolve(h, layer.weight, layer.bias, grow)
        identity = torch.eye(h.shape[1] * math.prod(self.kernel), dtype=h.dtype, device=h.device)
        return layer(self._convolve(h, identity, None, grow).movedim(1, -1)).movedim(-1, 1)

    def _convolve(self, h: Tensor, weight: Tensor, bias: Tensor | None, grow: bool) -> Tensor:
        kernel, flat = weight.unflatten(1, (-1, *self.kernel)), len(self.kernel) == 1
        if grow:
            transposed = F.conv_transpose1d if flat else F.conv_transpose2d
            return transposed(h, kernel.transpose(0, 1), bias, 2, self.padding, 1)
        return (F.conv1d if flat else F.conv2d)(h, kernel, bias, 2, self.padding)
