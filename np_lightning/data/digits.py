"""The 8 x 8 digits that come with scikit-learn: image completion that needs no network."""

from typing import Any

import numpy as np

from np_lightning.data.base import TRAIN
from np_lightning.data.images import ImageDataModule, ImageSet

SEEN_CLASSES = 7


class DigitsDataModule(ImageDataModule):
    """Trains on the digits 0 to 6. A fifth of the images tests those ("seen") and 7 to 9 ("unseen").

    Args:
        max_points: Context and targets together number fewer than this.
        batch_size: Images in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    test_splits = ("seen", "unseen")
    has_dark_ground = True

    def __init__(self, max_points: int = 64, batch_size: int = 100, num_workers: int = 0) -> None:
        super().__init__(8, 1, max_points, batch_size, num_workers)

    def load(self) -> dict[str, ImageSet]:
        from sklearn.datasets import load_digits  # slow to import

        digits = load_digits()
        pixels = (digits.images[..., None] * 255 / 16).round().astype(np.uint8)
        train, test = ImageSet(pixels, np.arange(len(pixels))).hold_out(len(pixels) // 5, "testing")
        seen = digits.target < SEEN_CLASSES
        return {
            TRAIN: ImageSet(pixels, train.rows[seen[train.rows]]),
            "seen": ImageSet(pixels, test.rows[seen[test.rows]]),
            "unseen": ImageSet(pixels, test.rows[~seen[test.rows]]),
        }

    def source(self) -> dict[str, Any]:
        return {"task": "digits", "name": "scikit-learn digits", "official": False}
