"""Images as people bring them to ``complete``: with any share of their pixels known, and with holes."""

import math
from typing import Any

import numpy as np
import torch

from np_lightning.batch import Batch
from np_lightning.data.base import EVALUATION_SEED, TRAIN, VAL
from np_lightning.data.emnist import EMNISTDataModule
from np_lightning.data.image_folder import ImageFolderDataModule
from np_lightning.data.images import ImageDataModule, ImageSet
from np_lightning.errors import UsageError, require_positive
from np_lightning.runtime.seeding import stream_rng

SMALLEST_SHARE = 0.02
#: In this share of the batches, all that is outside the holes is known.
ONLY_HOLES = 0.15
#: Of the other batches' images, this share has holes too.
WITH_HOLES = 0.4
MAX_HOLES = 3
#: One pixel of a patch averages so many along each side of the picture.
ZOOMS = (1, 1, 2, 4)
GREY_PATCHES = 0.1


class WithHoles(ImageDataModule):
    """The context is a random share of the pixels, less a few rectangles. Targets are any of the other pixels."""

    num_targets: int

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        images = torch.from_numpy(self.sets[stream].take(self._positions(stream, index))).flatten(1, 2)
        count, pixels = images.shape[:2]
        if rng.random() < ONLY_HOLES:
            share, with_holes = 1.0, 1.0
        else:
            share, with_holes = SMALLEST_SHARE ** rng.random(), WITH_HOLES
        # One pixel at the least is left for a target, and the first is known whatever the holes.
        context = np.argsort(rng.random((count, pixels)))[:, : min(math.ceil(share * pixels), pixels - 1)]
        holes = np.stack([draw_holes(self.size, rng).ravel() & (rng.random() < with_holes) for _ in range(count)])
        context_mask = ~np.take_along_axis(holes, context, 1)
        context_mask[:, 0] = True

        known = np.zeros((count, pixels), bool)
        np.put_along_axis(known, context, context_mask, 1)
        targets = np.argsort(rng.random((count, pixels)) + known)[:, : self.num_targets]  # the unknown come first
        target_mask = ~np.take_along_axis(known, targets, 1)

        chosen = torch.from_numpy(np.concatenate([context, targets], axis=1))
        values = images.take_along_dim(chosen[..., None], 1) / 255 - 0.5
        batch = Batch.split(self.coordinates[chosen], values, context.shape[1])
        return batch._replace(context_mask=torch.from_numpy(context_mask), target_mask=torch.from_numpy(target_mask))

    def padded_shapes(self) -> list[tuple[int, int]]:
        return [(math.ceil(self.size**2 / part), self.num_targets) for part in (16, 4, 2, 1)]


def draw_holes(size: int, rng: np.random.Generator) -> np.ndarray:
    """[size, size], True in a few rectangles. Sides are log-uniform, so scratches are as common as blocks."""
    holes = np.zeros((size, size), bool)
    for _ in range(rng.integers(1, MAX_HOLES + 1)):
        sides = 2 * size ** rng.random(2)
        middles = size * rng.random(2)
        (top, left), (bottom, right) = (np.maximum(middles + sign * sides / 2, 0).astype(int) for sign in (-1, 1))
        holes[top:bottom, left:right] = True
    return holes


class EMNISTHolesDataModule(WithHoles, EMNISTDataModule):
    """EMNIST with holes, and with contexts of any size. Its scores do not compare with the paper's.

    Args:
        root: The folder that holds, or will hold, EMNIST/raw. The files there may be gzipped.
        download: Fetch the 536 MiB archive when the files are absent.
        num_targets: Pixels of each image that are scored, at the most.
        batch_size: Images in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    def __init__(
        self,
        root: str = "data",
        download: bool = True,
        num_targets: int = 160,
        batch_size: int = 16,
        num_workers: int = 0,
    ) -> None:
        require_positive(num_targets=num_targets)
        super().__init__(root, download, 28**2, batch_size, num_workers)
        self.num_targets = num_targets

    def source(self) -> dict[str, Any]:
        plain = super().source()
        return plain | {"task": "emnist_holes", "name": f"{plain['name']} with holes", "official": False}


class PatchDataModule(WithHoles, ImageFolderDataModule):
    """Small squares with holes, cut from the pictures under a folder, for ``complete`` on pictures of any size.

    Top-level folders called train, val and test are used as those splits. Training patches are turned and mirrored,
    and have their colours exchanged.

    Args:
        root: The folder, which may be read-only.
        size: Pixels along each side of a patch.
        picture_size: Pixels along each side of the square that a picture is first resized to.
        channels: 3 for colour, 1 for grey.
        num_targets: Pixels of each patch that are scored, at the most.
        cache_dir: Where the resized pictures go, by default ~/.cache/np-lightning.
        batch_size: Patches in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    of_patches = True
    #: Patches that are cut for each split.
    patch_counts = {TRAIN: 50_000, VAL: 320, "test": 4_000}

    def __init__(
        self,
        root: str,
        size: int = 24,
        picture_size: int = 348,
        channels: int = 3,
        num_targets: int = 320,
        cache_dir: str | None = None,
        batch_size: int = 16,
        num_workers: int = 0,
    ) -> None:
        require_positive(num_targets=num_targets)
        if picture_size < size * max(ZOOMS):
            raise UsageError(f"picture_size must be at least {max(ZOOMS)} times size, got {picture_size} and {size}.")
        super().__init__(root, size, channels, size**2, cache_dir, batch_size, num_workers)
        self.picture_size, self.num_targets = picture_size, num_targets
        self.pictures: dict[str, ImageSet] = {}

    def setup(self, stage: str | None = None) -> None:
        if self.sets:
            return
        super().setup(stage)  # which splits whole pictures, so that no two splits share one
        self.pictures = self.sets
        self.sets = {split: self._patches(split) for split in self.pictures}

    def origins(self, stream: str, index: int) -> np.ndarray:
        return self._positions(stream, index) % len(self.pictures[stream].rows)

    def source(self) -> dict[str, Any]:
        sizes = {split: len(pictures.rows) for split, pictures in self.pictures.items()}
        return {
            "task": "patches",
            "name": f"patches of the images in {self.root.name}",
            "official": False,
            "images": sizes,
        }

    def _patches(self, split: str) -> ImageSet:
        """Patch i is of picture i modulo their number."""
        pictures, rng = self.pictures[split], stream_rng(EVALUATION_SEED, f"{split} patches")
        patches = np.empty((self.patch_counts[split], self.size, self.size, self.dim_y), np.uint8)
        for number in range(min(len(pictures.rows), len(patches))):
            picture = pictures.take(np.array(number))
            zoomed = {zoom: _zoomed_out(picture, zoom) for zoom in set(ZOOMS)}
            for place in range(number, len(patches), len(pictures.rows)):
                whole = zoomed[ZOOMS[rng.integers(len(ZOOMS))]]
                top, left = rng.integers(len(whole) - self.size + 1, size=2)
                patch = whole[top : top + self.size, left : left + self.size]
                patches[place] = _varied(patch, rng) if split == TRAIN else patch
        return ImageSet(patches, np.arange(len(patches)))


def _zoomed_out(picture: np.ndarray, zoom: int) -> np.ndarray:
    side = len(picture) // zoom
    blocks = picture[: side * zoom, : side * zoom].reshape(side, zoom, side, zoom, -1)
    return blocks.mean(axis=(1, 3)).round().astype(np.uint8)


def turned(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.rot90(patch, int(rng.integers(4)))[:: rng.choice([-1, 1])]


def _varied(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    patch, channels = turned(patch, rng), rng.permutation(patch.shape[-1])
    return patch[..., channels[:1] if rng.random() < GREY_PATCHES else channels]
