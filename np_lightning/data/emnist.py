"""EMNIST's "balanced" split (Cohen et al., 2017)."""

import gzip
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from np_lightning.data.base import TRAIN
from np_lightning.data.images import ImageDataModule, ImageSet, sole_download
from np_lightning.errors import UsageError
from np_lightning.storage.files import replacing

SEEN_CLASSES = 10
OFFICIAL_COUNTS = {"train": 112_800, "test": 18_800}
FILES = {
    part: (f"emnist-balanced-{part}-images-idx3-ubyte", f"emnist-balanced-{part}-labels-idx1-ubyte")
    for part in OFFICIAL_COUNTS
}


class EMNISTDataModule(ImageDataModule):
    """Trains on the digits. Tests on the digits ("seen") and on the 37 letter classes ("unseen").

    Args:
        root: The folder that holds, or will hold, EMNIST/raw. The files there may be gzipped.
        download: Fetch the 536 MiB archive when the files are absent.
        max_points: Context and targets together number fewer than this.
        batch_size: Images in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    test_splits = ("seen", "unseen")
    has_dark_ground = True

    def __init__(
        self,
        root: str = "data",
        download: bool = True,
        max_points: int = 200,
        batch_size: int = 100,
        num_workers: int = 0,
    ) -> None:
        super().__init__(28, 1, max_points, batch_size, num_workers)
        self.root, self.download = self.absolute_root(root), download
        self.raw = self.root / "EMNIST" / "raw"
        self.archive = self.raw / "gzip.zip"
        self.counts: dict[str, int] = {}

    def prepare_data(self) -> None:
        names = [name for pair in FILES.values() for name in pair]
        if all(map(self._find, names)):
            return
        cause = "download is off"
        if self.download or self.archive.exists():
            try:
                with sole_download(self.root):
                    self._fetch([name for name in names if not self._find(name)])
                return
            except Exception as error:  # network, checksum and archive errors share no base class
                cause = f"fetching or unpacking {self.archive.name} failed ({error})"
        raise UsageError(
            f"EMNIST is not in {self.root}, and {cause}.\n"
            "Get gzip.zip from https://www.nist.gov/itl/products-and-services/emnist-dataset and put it, "
            f"or these files of it, into {self.raw}, or point --data.root at a folder that has EMNIST/raw:\n"
            + "".join(f"  {name}\n" for name in names)
            + "This works offline: np-lightning fit --config isanp_digits"
        )

    def load(self) -> dict[str, ImageSet]:
        (train, train_labels), (test, test_labels) = (self._read(part) for part in FILES)
        return {
            TRAIN: ImageSet(train, np.flatnonzero(train_labels < SEEN_CLASSES)),
            "seen": ImageSet(test, np.flatnonzero(test_labels < SEEN_CLASSES)),
            "unseen": ImageSet(test, np.flatnonzero(test_labels >= SEEN_CLASSES)),
        }

    def source(self) -> dict[str, Any]:
        official = self.counts == OFFICIAL_COUNTS
        kind = "re-split" if self.counts["test"] == OFFICIAL_COUNTS["test"] else "layout"
        return {
            "task": "emnist",
            "name": "EMNIST" if official else f"EMNIST {kind} (unofficial)",
            "official": official,
            "images": self.counts,
        }

    def _fetch(self, names: list[str]) -> None:
        """Only these members: torchvision would unpack all six splits, some 2.9 GB. A file is whole or absent."""
        from torchvision.datasets import EMNIST, utils  # slow to import

        if names and self.download and not zipfile.is_zipfile(self.archive):
            with replacing(self.archive) as partial:
                utils.download_url(EMNIST.url, partial.parent, partial.name, EMNIST.md5)
        for name in names:
            with zipfile.ZipFile(self.archive) as archive, replacing(self.raw / f"{name}.gz") as partial:
                partial.write_bytes(archive.read(f"gzip/{name}.gz"))

    def _find(self, name: str) -> Path | None:
        return next((file for file in (self.raw / name, self.raw / f"{name}.gz") if file.is_file()), None)

    def _read(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        images, labels = (_read_idx(self._find(name) or self.raw / name) for name in FILES[part])
        if labels.ndim != 1 or images.shape != (len(labels), self.size, self.size):
            raise UsageError(f"{' and '.join(FILES[part])} in {self.raw} do not hold one label for each 28 x 28 image.")
        self.counts[part] = len(labels)
        return images.transpose(0, 2, 1)[..., None], labels  # the files store the images transposed


def _read_idx(path: Path) -> np.ndarray:
    """Three bytes that say "unsigned bytes", the number of dimensions, their big-endian sizes, and the values."""
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if content[:3] != b"\0\0\x08":
            raise ValueError("no IDX header")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (EOFError, IndexError, ValueError, gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{path} is truncated or is not an IDX file. Delete it and fetch it again.") from error
