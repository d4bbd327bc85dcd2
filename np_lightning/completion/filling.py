"""A model that knows squares of one size answers for a picture of any size.

Values are [C, H, W] from 0 to 1, and ``known`` is [H, W]. An answer is the mean and the std, stacked: [2, C, H, W].
"""

import math
from itertools import product
from typing import NamedTuple

import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.nn import functional as F

from np_lightning.data import TaskDataModule
from np_lightning.data.images import ImageDataModule
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.models.queries import in_chunks
from np_lightning.runtime.progress import progress_bar
from np_lightning.storage.checkpoint_format import imported_class

TILES_AT_ONCE, MIN_TILES_FOR_A_BAR = 16, 2000
#: In tiles' sides, from the nearest known pixel: where a picture of half the size starts to answer, and answers alone.
#: Tiles overlap by a third, so within the first distance some tile holds both pixels.
NEAR, FAR = 1 / 8, 3 / 16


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
        return torch.stack([values.where(known, mean.clamp(0, 1)), std.masked_fill(known, 0)])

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
        answer = self._overlapping_tiles(values, known)
        distance = torch.from_numpy(distance_transform_edt(~known.numpy())).float() / self.task.size
        depth = ((distance - NEAR) / (FAR - NEAR)).clamp(0, 1)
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
