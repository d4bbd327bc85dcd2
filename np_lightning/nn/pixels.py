"""Layers and fixed filters over a picture's pixels. Tensors are [B, channels, H, W]."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.nn.repeated import stack

#: Of ``interpolated``, chosen on validation photos.
TENSION, MOMENTUM = 0.1, 0.7
#: The local level and contrast are taken in blocks of so many pixels a side, and then blurred.
BLOCK = 8
#: One level of an 8-bit picture.
MIN_CONTRAST = 1 / 255
MAX_LOG_STD = 8


def blurred(values: Tensor) -> Tensor:
    """By the weights 1, 2, 1 along each side."""
    values = F.pad(values, (1, 1, 1, 1), mode="replicate")
    for _ in range(2):
        values = values[..., 1:, :] + values[..., :-1, :]
        values = values[..., 1:] + values[..., :-1]
    return values / 16


def block_sums(values: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(values, side, ceil_mode=True, divisor_override=1)


def enlarged(values: Tensor, times: int) -> Tensor:
    return F.interpolate(values, scale_factor=times, mode="bilinear")


def interpolated(total: Tensor, count: Tensor, sweeps: int, coarse_sweeps: int) -> Tensor:
    """total / count where a pixel has observations, and between those a smooth surface, from coarse to fine.

    Each scale starts from the next coarser one, and sweeps towards a spline in tension: with L = 1 - blur, they are
    steps of Nesterov's method on u' (t L + (1 - t) L²) u. With no sweeps, the surface stays within the data's range.
    """
    mean, (height, width) = total / count.clamp_min(1), total.shape[-2:]
    if height == width == 1:
        return mean
    coarse = interpolated(block_sums(total, 2), block_sums(count, 2), coarse_sweeps, coarse_sweeps)
    unknown = (count == 0).to(mean.dtype)
    surface = before = mean.addcmul(unknown, enlarged(coarse, 2)[..., :height, :width])
    for _ in range(sweeps if max(height, width) > 2 else 0):
        ahead = before.lerp(surface, 1 + MOMENTUM)
        smooth = blurred(ahead)
        before, surface = surface, mean.addcmul(unknown, smooth.add(blurred(ahead - smooth), alpha=1 - TENSION))
    return surface


class Convolution(nn.Linear):
    """Of 3 x 3 pixels. It is kept as a linear layer over those, so that Muon trains it as other models' matrices."""

    def __init__(self, channels_in: int, channels_out: int) -> None:
        super().__init__(9 * channels_in, channels_out)

    def forward(self, input: Tensor) -> Tensor:
        return F.conv2d(input, self.weight.unflatten(1, (3, 3, -1)).movedim(-1, 1), self.bias, padding=1)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(width, width), Convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu())


class ResidualUNet(nn.Module):
    """Its finest level has a cell for each 2 x 2 pixels. H and W are multiples of 2 ** levels."""

    def __init__(self, channels_in: int, width: int, channels_out: int, levels: int) -> None:
        super().__init__()
        self.embedding, self.output = Convolution(4 * channels_in, width), Convolution(width, 4 * channels_out)
        self.down, self.up = (stack(ResidualBlock(width) for _ in range(levels - 1)) for _ in range(2))
        self.bottom = ResidualBlock(width)

    def forward(self, pixels: Tensor) -> Tensor:
        h, skipped = self.embedding(F.pixel_unshuffle(pixels, 2).contiguous(memory_format=torch.channels_last)), []
        for block in self.down:
            skipped.append(block(h))
            h = F.avg_pool2d(skipped[-1], 2)
        h = self.bottom(h)
        for block in self.up:
            h = block(skipped.pop() + enlarged(h, 2).to(h.dtype))
        return F.pixel_shuffle(self.output(h).contiguous(), 2)


class InpaintingUNet(ResidualUNet):
    """It corrects an interpolation of the known pixels, and gives the std, both relative to the local contrast."""

    def __init__(self, channels: int, width: int, levels: int) -> None:
        super().__init__(2 * channels + 1, width, 2 * channels, levels)
        self.stride = max(BLOCK, 2**levels)

    def forward(self, values: Tensor, known: Tensor) -> Tensor:  # type: ignore[override]
        """[B, C, H, W] and [B, 1, H, W] -> the mean and the std, [B, 2, C, H, W]"""
        height, width = values.shape[-2:]
        room = (0, -width % self.stride, 0, -height % self.stride)
        total, count = F.pad(values.where(known, 0), room), F.pad(known.to(values.dtype), room)

        first = interpolated(total, count, sweeps=2, coarse_sweeps=6)
        detail = first - enlarged(blurred(block_sums(first, BLOCK) / BLOCK**2), BLOCK)
        squares = count * detail.square().mean(dim=1, keepdim=True)
        variance = blurred(interpolated(block_sums(squares, BLOCK), block_sums(count, BLOCK), 0, 0))
        contrast = enlarged((variance + MIN_CONTRAST**2).sqrt(), BLOCK)

        detail = detail / contrast
        features = torch.cat([detail, count * detail, count], dim=1)
        correction, log_std = super().forward(features).to(first.dtype).chunk(2, dim=1)
        answer = [first + contrast * correction, contrast * log_std.clamp(-MAX_LOG_STD, MAX_LOG_STD).exp()]
        return torch.stack(answer, dim=1)[..., :height, :width]
