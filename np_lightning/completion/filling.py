"""A model that knows squares of one size answers for a picture of any size.

Values are [C, H, W] from about 0 to 1, and ``known`` is [H, W]. An answer stacks the mean and the std: [2, C, H, W].
"""

import math
from itertools import product
from typing import NamedTuple, cast

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.nn import functional as F

from np_lightning.completion.pictures import Picture
from np_lightning.data import TaskDataModule
from np_lightning.data.images import ImageDataModule
from np_lightning.errors import UsageError
from np_lightning.models import GridConvCNP, NeuralProcess
from np_lightning.models.queries import in_chunks
from np_lightning.runtime.progress import progress_bar
from np_lightning.storage.checkpoint_format import imported_class

TILES_AT_ONCE, MIN_TILES_FOR_A_BAR, MIN_REGIONS_FOR_A_BAR = 16, 2000, 20
#: In tiles' sides, from the nearest known pixel: where a picture of half the size starts to answer, and answers alone.
#: Tiles overlap by a third, so within the first distance some tile holds both pixels.
NEAR, FAR = 1 / 8, 3 / 16
#: The same for a GridConvCNP, in sides of its training patches. They were chosen on validation photos.
GRID_NEAR, GRID_FAR = 3 / 32, 1 / 4
#: In pixels: the most that a GridConvCNP fills at once along a side, and what it reads around that.
REGION, MARGIN = 512, 64
#: For a GridConvCNP, a picture's range leaves out this share at either end, such as a camera's hot pixels.
OUTLIERS = 0.005
#: The most pixels that the range is taken from, and how many ranges away a value can count as lying.
RANGE_SAMPLE, MAX_RANGES = 1_000_000, 1e6


class Filler(NamedTuple):
    model: NeuralProcess
    task: ImageDataModule  # that it trained on. It is never set up, so it reads no file

    @classmethod
    def of(cls, model: NeuralProcess) -> "Filler":
        trained_on = model.trained_on
        task_class = imported_class(trained_on["class_path"], TaskDataModule) if trained_on else None
        if not (trained_on and task_class and issubclass(task_class, ImageDataModule)):
            raise UsageError("This model was not trained on images. Use `photos`, `emnist`, or a run on images.")
        return cls(model, task_class(**trained_on["init_args"]))

    def fill_picture(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the std on the picture's scale, each [H, W, C]."""
        low, span = self._range_of(picture)
        stretched = np.clip((picture.values - low) / span, -MAX_RANGES, MAX_RANGES).astype(np.float32)
        answer = self.fill(torch.from_numpy(stretched).permute(2, 0, 1), torch.from_numpy(picture.known))
        mean, std = span * answer.permute(0, 2, 3, 1).numpy().astype(picture.values.dtype, copy=False)
        return np.where(picture.known[..., None], picture.values, np.clip(low + mean, *picture.limits)), std

    def _range_of(self, picture: Picture) -> tuple[float, float]:
        """What the model gets as black, and from there to white."""
        is_grid, may_be_measured = isinstance(self.model, GridConvCNP), picture.is_float and self.task.of_patches
        if picture.white == 255 and not (is_grid or may_be_measured):  # the others have learned what a level means
            return 0, 1
        seen = picture.values[picture.known]
        low, high = seen.min(), seen.max()
        if is_grid:
            inner = np.quantile(seen[:: 1 + len(seen) // RANGE_SAMPLE], [OUTLIERS, 1 - OUTLIERS])
            low, high = inner if inner[0] < inner[1] else (low, high)
        return float(low), float(high) - float(low) or 1

    @torch.no_grad()
    def fill(self, values: Tensor, known: Tensor) -> Tensor:
        """At a known pixel the mean is its value, and the std 0."""
        values = values * known  # what lies under a hole must not count
        if len(values) == self.task.dim_y:
            answer = self._tiled(values, known) if self.task.of_patches else self._whole(values, known)
        elif len(values) == 1:
            answer = self.fill(values.expand(self.task.dim_y, -1, -1), known).mean(dim=1, keepdim=True)
        else:  # a grey model takes each colour by itself, and equal ones once
            channels, places = values.unique(dim=0, return_inverse=True)
            answer = torch.cat([self.fill(channel[None], known) for channel in channels], dim=1)[:, places]
        mean, std = answer
        return torch.stack([values.where(known, mean), std.masked_fill(known, 0)])

    def _whole(self, values: Tensor, known: Tensor) -> Tensor:
        """The picture is resized to the model's square, as its training pictures were."""
        inverted = self.task.has_dark_ground and _has_light_ground(values, known)
        small, small_known = _resized(1 - values if inverted else values, known, (self.task.size, self.task.size))
        answer = self._answer(small[None], small_known[None])[0]
        answer[0] = small.where(small_known, answer[0])
        if inverted:
            answer[0] = 1 - answer[0]
        return F.interpolate(answer, known.shape, mode="bilinear", antialias=True)

    def _tiled(self, values: Tensor, known: Tensor) -> Tensor:
        """Tiles answer near known pixels. Deep in a hole the answer is that of the picture at half the size."""
        if isinstance(self.model, GridConvCNP):
            answer, near, far = _by_regions(self.model, values, known), GRID_NEAR, GRID_FAR
        else:
            answer, near, far = self._overlapping_tiles(values, known), NEAR, FAR
        distance = torch.from_numpy(distance_transform_edt(~known.numpy())).float() / self.task.size
        depth = ((distance - near) / (far - near)).clamp(0, 1)
        if not depth.any():
            return answer
        height, width = known.shape
        coarse = self.fill(*_resized(values, known, (math.ceil(height / 2), math.ceil(width / 2))))
        return answer.lerp_(F.interpolate(coarse, known.shape, mode="bilinear"), depth)

    def _overlapping_tiles(self, values: Tensor, known: Tensor) -> Tensor:
        """A pixel gets its tiles' answers, weighted by their precision and by how near it is to their middles."""
        size, (height, width) = self.task.size, known.shape
        room = (0, max(0, size - width), 0, max(0, size - height))
        values, wanted, known = F.pad(values, room), F.pad(~known, room), F.pad(known, room)
        starts = ([*range(0, length - size, 2 * size // 3), length - size] for length in known.shape)
        tiles = [(..., slice(top, top + size), slice(left, left + size)) for top, left in product(*starts)]
        tiles = [tile for tile in tiles if wanted[tile].any() and known[tile].any()]

        ramp = torch.minimum(torch.arange(size), torch.arange(size).flip(0)) + 0.5
        window = ramp[:, None] * ramp
        sums, weights = values.new_zeros(2, *values.shape), torch.zeros_like(values)
        with progress_bar("Filling in", len(tiles), "tile", enabled=len(tiles) >= MIN_TILES_FOR_A_BAR) as bar:
            for start in range(0, len(tiles), TILES_AT_ONCE):
                some = tiles[start : start + TILES_AT_ONCE]
                answers = self._answer(*(torch.stack([part[tile] for tile in some]) for part in (values, known)))
                for tile, answer in zip(some, answers, strict=True):
                    weight = window / answer[1].square()
                    sums[tile] += weight * answer
                    weights[tile] += weight
                bar.update(len(some))
        return sums.div_(weights.clamp_min_(1e-12))[..., :height, :width]

    def _answer(self, squares: Tensor, known: Tensor) -> Tensor:
        """[B, C, S, S] and [B, S, S] -> [B, 2, C, S, S]. The model reads no more pixels than it did in training."""
        seen, coordinates = known.flatten(1), self.task.coordinates
        count = min(int(seen.sum(dim=1).max()), self.task.max_points)
        context = (seen + torch.rand(seen.shape) / 2).topk(count).indices  # known pixels first, in a random order
        outputs = squares.flatten(2).mT.take_along_dim(context[..., None], 1) - 0.5
        predict = self.model.condition(coordinates[context], outputs, seen.take_along_dim(context, 1))
        parts = [part for part, _ in in_chunks(predict, coordinates.expand(len(squares), -1, -1))]
        answer = torch.cat([torch.stack([part.mean + 0.5, part.stddev], dim=1) for part in parts], dim=2)
        return answer.mT.unflatten(-1, known.shape[1:]).cpu().float()


def _by_regions(model: GridConvCNP, values: Tensor, known: Tensor) -> Tensor:
    """The model reads only the box around each region's unknown pixels, so a small hole is quick in any picture."""
    answer = values.new_zeros(2, *values.shape)
    corners = list(product(*(range(0, length, REGION) for length in known.shape)))
    with progress_bar("Filling in", len(corners), "region", enabled=len(corners) >= MIN_REGIONS_FOR_A_BAR) as bar:
        for top, left in corners:
            wanted = ~known[top : top + REGION, left : left + REGION]
            if wanted.any():
                down, across = _span(wanted.any(dim=1), top), _span(wanted.any(dim=0), left)
                read, kept, written = ((..., *pair) for pair in zip(down, across, strict=True))
                box = values[read][None].to(model.device, cast(torch.dtype, model.dtype))
                answer[written] = model.inpaint(box, known[read][None, None].to(model.device))[0].cpu()[kept]
            bar.update()
    return answer


def _span(wanted: Tensor, offset: int) -> tuple[slice, slice, slice]:
    """Along one side: what is read of the picture, what is kept of that, and where this lies in the picture."""
    first, last = (offset + wanted.nonzero()[[0, -1], 0]).tolist()
    start = max(0, first - MARGIN)
    return slice(start, last + 1 + MARGIN), slice(first - start, last + 1 - start), slice(first, last + 1)


def _resized(values: Tensor, known: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """A new pixel is the mean of the known ones that it covers, and is unknown if there are none."""
    total, share = (F.adaptive_avg_pool2d(part, shape) for part in (values * known, known[None].float()))
    return total / share.clamp_min(1e-12), share[0] > 0


def _has_light_ground(values: Tensor, known: Tensor) -> bool:
    """The digits of training are light on dark. The outer third of the known pixels tells the ground."""
    rows, columns = (torch.linspace(-1, 1, length).abs() for length in known.shape)
    outwards = torch.maximum(rows[:, None], columns)[known]
    outer = outwards.topk(math.ceil(len(outwards) / 3)).indices
    return bool(values[:, known][:, outer].median() > 0.5)
