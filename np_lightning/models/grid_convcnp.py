"""A ConvCNP on a picture's own pixels (Gordon et al., 2020), for inpainting."""

import torch
from torch import Tensor

from np_lightning.batch import Batch, full_mask
from np_lightning.distributions import IndependentNormal
from np_lightning.distributions.normal import normal_log_density
from np_lightning.errors import UsageError, require_positive
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.pixels import InpaintingUNet


class GridConvCNP(NeuralProcess):
    """It interpolates the known pixels, and a U-Net corrects that and gives the std.

    The U-Net works relative to the local level and contrast, so a dim part of a picture is filled as a bright one is.
    It is for images alone: a point counts as the nearest of ``size`` x ``size`` pixels that span [-1, 1].

    Args:
        dim_x: Size of an input: 2.
        dim_y: Channels of a picture.
        size: Pixels along each side of the training images. ``inpaint`` takes any size.
        width: Channels of the U-Net.
        num_layers: The U-Net's levels, each half as fine as the one before.
    """

    def __init__(self, dim_x: int = 2, dim_y: int = 3, size: int = 64, width: int = 48, num_layers: int = 3) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(size=size, width=width, num_layers=num_layers)
        if dim_x != 2:
            raise UsageError(f"GridConvCNP is for images, which have two inputs, not {dim_x}.")
        self.size, self.unet = size, InpaintingUNet(dim_y, width, num_layers)

    def inpaint(self, values: Tensor, known: Tensor) -> Tensor:
        """Pictures [B, dy, H, W] and their known pixels [B, 1, H, W] -> the mean and the std, [B, 2, dy, H, W]."""
        return self.unet(values, known)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Tensor:
        """The mean and the std of every pixel: [B, 2 dy, pixels]. Points in one pixel are averaged."""
        points = torch.cat([yc.mT, full_mask(yc, mask)[:, None].to(yc.dtype)], dim=1)
        empty = points.new_zeros(*points.shape[:2], self.size**2)
        grid = empty.scatter_add(2, self._pixel_of(xc).expand_as(points), points).unflatten(2, (self.size, -1))
        total, count = grid[:, :-1], grid[:, -1:]
        return self.inpaint(total / count.clamp_min(1), count > 0).flatten(1, 2).flatten(2)

    def decode(self, state: Tensor, xt: Tensor, mask: Tensor | None) -> IndependentNormal:
        mean, std = state.gather(2, self._pixel_of(xt).expand(-1, state.shape[1], -1)).chunk(2, dim=1)
        return IndependentNormal(mean.mT, std.mT, mask)

    def loss(self, batch: Batch) -> Tensor:
        """The beta-NLL of Seitzer et al. (2022), with beta = 1/2: each value's log-likelihood is weighted by its std.

        Unweighted, the flat parts of a picture would take the effort, while its edges make the error.
        """
        prediction = self(batch)
        # [B, dy, M], as the prediction lies in memory. With the channels last, this takes several times as long.
        mean, std = prediction.mean.mT, prediction.stddev.mT
        values, seen = batch.yt.nan_to_num().mT.contiguous(), batch.observed().mT.contiguous().to(std.dtype)
        weights = std.detach() * seen / seen.sum(dim=(1, 2), keepdim=True).clamp_min(1)
        return -(weights * normal_log_density(values, mean, std)).sum() / weights.sum().clamp_min(1e-12)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if (size := getattr(getattr(self.trainer, "datamodule", None), "size", None)) != self.size:
            data = "is not of images" if size is None else f"has {size}. Make model.size and data.size equal"
            raise UsageError(f"This GridConvCNP takes images of {self.size} pixels a side, and the data {data}.")

    def _pixel_of(self, x: Tensor) -> Tensor:
        """[B, N, 2] -> [B, 1, N], counting row by row."""
        row, column = ((x.clamp(-1, 1) + 1) * ((self.size - 1) / 2)).round().long().unbind(dim=-1)
        return (row * self.size + column)[:, None]
