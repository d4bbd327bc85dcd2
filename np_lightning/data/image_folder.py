"""Any folder of images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from np_lightning.data.base import TRAIN, VAL
from np_lightning.data.image_cache import ImageFile, build_cache, cache_path
from np_lightning.data.images import ImageDataModule, ImageSet
from np_lightning.errors import UsageError

EXTENSIONS = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
SPLIT_FOLDERS = {"train": TRAIN, "val": VAL, "valid": VAL, "validation": VAL, "test": "test"}


class ImageFolderDataModule(ImageDataModule):
    """The images under a folder, at any depth, resized to squares without cropping.

    Top-level folders called train, val and test are used as those splits. Without them, a fixed fifth of the
    images is the test set.

    Args:
        root: The folder, which may be read-only.
        size: Pixels along each side.
        channels: 3 for colour, 1 for grey.
        max_points: Context and targets together number fewer than this.
        cache_dir: Where the resized images go, by default ~/.cache/np-lightning.
        batch_size: Images in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    def __init__(
        self,
        root: str,
        size: int = 32,
        channels: int = 3,
        max_points: int = 200,
        cache_dir: str | None = None,
        batch_size: int = 100,
        num_workers: int = 0,
    ) -> None:
        if channels not in (1, 3):
            raise UsageError(f"channels must be 1 or 3, got {channels}.")
        super().__init__(size, channels, max_points, batch_size, num_workers)
        self.root, self.cache_dir = self.absolute_root(root), cache_dir
        self.picture_size = size  # what the files are resized to
        self._located: tuple[Path, np.ndarray] | None = None

    def list_images(self) -> tuple[Sequence[ImageFile], Sequence[str]]:
        """The files in a fixed order, and the split of each."""
        if not self.root.is_dir():
            raise UsageError(f"There is no folder {self.root}. Name the images' folder with --data.root.")
        relative = sorted(
            path.relative_to(self.root)
            for path in self.root.rglob("*")
            if path.suffix.lower() in EXTENSIONS and path.is_file()
        )
        # Hidden files include macOS's "._name.jpg" companions, which are not images.
        relative = [path for path in relative if not any(part.startswith(".") for part in path.parts)]
        if not relative:
            raise UsageError(f"There are no images ({', '.join(sorted(EXTENSIONS))}) under {self.root}.")
        splits = [SPLIT_FOLDERS.get(path.parts[0].lower(), TRAIN) for path in relative]
        return [self.root / path for path in relative], splits

    def prepare_data(self) -> None:
        self._locate()

    def load(self) -> dict[str, ImageSet]:
        cache, splits = self._locate()
        sets = {split: ImageSet(cache, np.flatnonzero(splits == split)) for split in sorted({TRAIN, *splits.tolist()})}
        if "test" not in sets:
            sets[TRAIN], sets["test"] = sets[TRAIN].hold_out(max(1, len(sets[TRAIN].rows) // 5), "testing")
        return sets

    def source(self) -> dict[str, Any]:
        name = f"the images in {self.root.name}"
        return {"task": "images", "name": name, "official": False, "images": self.split_sizes()}

    def split_sizes(self) -> dict[str, int]:
        return {split: len(images.rows) for split, images in self.sets.items()}

    def _locate(self) -> tuple[Path, np.ndarray]:
        """The cache and each image's split. Listing 200,000 files takes seconds, so a process does it once."""
        if self._located is None:
            files, splits = self.list_images()
            cache = cache_path(files, self.picture_size, self.dim_y, self.cache_dir)
            build_cache(cache, files, self.picture_size, self.dim_y)
            self._located = cache, np.array(splits)
        return self._located
