"""The task that ``photos`` trains on: all the unknown pixels of a patch with scattered gaps, holes or scratches."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from np_lightning.batch import Batch
from np_lightning.data.base import TRAIN, VAL
from np_lightning.data.holes import SMALLEST_SHARE, PatchDataModule, turned

#: Shares of the patches with scattered gaps, with holes, with scratches, and with the first two.
DAMAGE = {"gaps": 0.3, "holes": 0.35, "scratches": 0.28, "gaps and holes": 0.07}
#: Shares of the training patches that are made as smooth as a measured field, or as noisy as a dim exposure.
BLURRED, NOISY = 0.06, 0.03


class DamagedPatchDataModule(PatchDataModule):
    """Squares with scattered gaps, holes or scratches, cut from the pictures under a folder.

    Context and targets both hold every pixel, and their masks say which are known. Top-level folders called train, val
    and test are used as those splits. Training patches are turned and mirrored, and have their colours exchanged. A few
    are blurred or get noise.

    Args:
        root: The folder, which may be read-only.
        size: Pixels along each side of a patch.
        picture_size: Pixels along each side of the square that a picture is first resized to.
        channels: 3 for colour, 1 for grey.
        cache_dir: Where the resized pictures go, by default ~/.cache/np-lightning.
        batch_size: Patches in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    patch_counts = {TRAIN: 20_000, VAL: 320, "test": 4_000}

    def __init__(
        self,
        root: str,
        size: int = 64,
        picture_size: int = 348,
        channels: int = 3,
        cache_dir: str | None = None,
        batch_size: int = 16,
        num_workers: int = 0,
    ) -> None:
        super().__init__(root, size, picture_size, channels, size**2, cache_dir, batch_size, num_workers)

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        patches = self.sets[stream].take(self._positions(stream, index)) / np.float32(255) - 0.5
        if stream == TRAIN:
            for patch in patches:
                patch[:] = _retouched(turned(patch, rng)[..., rng.permutation(self.dim_y)], rng)
        known = torch.from_numpy(np.stack([draw_known(self.size, rng).ravel() for _ in patches]))
        x, y = self.coordinates.repeat(len(patches), 1, 1), torch.from_numpy(patches).flatten(1, 2)
        return Batch(x, y * known[..., None], x, y, known, ~known)

    def padded_shapes(self) -> list[tuple[int, int]]:
        return [(self.size**2, self.size**2)]

    def source(self) -> dict[str, Any]:
        plain = super().source()
        return plain | {"task": "damaged_patches", "name": f"damaged {plain['name']}"}


def draw_known(size: int, rng: np.random.Generator) -> np.ndarray:
    """[size, size], with at least one pixel known and one unknown."""
    damage, known = rng.choice(list(DAMAGE), p=list(DAMAGE.values())), np.ones((size, size), bool)
    if "gaps" in damage:
        known &= rng.random((size, size)) < SMALLEST_SHARE ** rng.beta(1.5, 2)
    if "holes" in damage:
        for _ in range(rng.integers(1, 4)):
            known &= ~_shape(size, rng.uniform(0.1, 0.65, 2) * size, rng)
    if "scratches" in damage:
        for _ in range(rng.integers(3, 9)):
            known &= ~_shape(size, np.array([rng.uniform(0.5, 2) * size, 8 ** rng.random()]), rng)
    if known.all() or not known.any():
        known.flat[rng.integers(known.size)] ^= True
    return known


def _shape(size: int, sides: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A rectangle or an ellipse with those sides, anywhere, and upright or at any angle."""
    rows, columns = (np.arange(size, dtype=np.float32) - size * rng.random() for _ in range(2))
    angle = np.pi * (rng.random() if rng.random() < 0.6 else rng.integers(2) / 2)
    cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    along = np.abs(rows[:, None] * cos + columns * sin) / float(sides[0] / 2)
    across = np.abs(columns * cos - rows[:, None] * sin) / float(sides[1] / 2)
    return (np.maximum(along, across) if rng.random() < 0.7 else along**2 + across**2) < 1


def _retouched(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < BLURRED:
        patch = gaussian_filter(patch, 6 ** rng.random(), axes=(0, 1))
    if rng.random() < NOISY:
        patch = patch + rng.normal(0, 0.05 * rng.random(), patch.shape)
    return patch
