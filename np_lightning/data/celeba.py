"""Aligned CelebA (Liu et al., 2015), from torchvision's, the official or Kaggle's layout, zipped or not."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from np_lightning.data.base import TRAIN
from np_lightning.data.image_cache import ImageFile
from np_lightning.data.image_folder import ImageFolderDataModule
from np_lightning.data.images import sole_download
from np_lightning.errors import UsageError

IMAGES = "img_align_celeba"
PARTITION_FILES = ("list_eval_partition.txt", "list_eval_partition.csv")
OFFICIAL_COUNTS = (202_599, 19_962)  # all images, and those of the test partition
MIN_IN_A_SAMPLE = 100  # the smoke suite's generated files are fewer, and share only the layout
# Only folders and archives with such names are searched, since the root may hold other data sets.
SEARCHED = re.compile(r"celeba|^img|^eval|^archive", re.IGNORECASE)
SEARCH_DEPTH = 4
PARTITION_ROW = re.compile(r'"?([^\s,;"]+\.\w+)"?[\s,;]+"?([012])"?')


class CelebADataModule(ImageFolderDataModule):
    """Trains on partitions 0 and 1 and tests on 2, resized without cropping.

    Args:
        root: A folder that holds CelebA, or will hold it under celeba/. It may be read-only.
        size: Pixels along each side.
        max_points: Context and targets together number fewer than this.
        download: Try torchvision's download when the files are absent.
        cache_dir: Where the resized images go, by default ~/.cache/np-lightning.
        batch_size: Images in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
        show_faces: Draw pictures, which puts faces into the record and TensorBoard. Do not publish those:
            CelebA is for non-commercial research only, and its terms allow copies only for internal use.
    """

    roles = ImageFolderDataModule.roles | {"show_faces": "operation"}

    def __init__(
        self,
        root: str = "data",
        size: int = 32,
        max_points: int = 200,
        download: bool = True,
        cache_dir: str | None = None,
        batch_size: int = 100,
        num_workers: int = 0,
        show_faces: bool = False,
    ) -> None:
        super().__init__(root, size, 3, max_points, cache_dir, batch_size, num_workers)
        self.download, self.may_be_pictured = download, show_faces

    def list_images(self) -> tuple[Sequence[ImageFile], Sequence[str]]:
        try:
            return _list_celeba(self.root)
        except FileNotFoundError as absent:
            self._download(str(absent))
        return _list_celeba(self.root)

    def source(self) -> dict[str, Any]:
        sizes = self.split_sizes()
        total = sum(sizes.values())
        official = (total, sizes["test"]) == OFFICIAL_COUNTS
        kind = "sample" if total >= MIN_IN_A_SAMPLE else "layout"
        name = f"CelebA{self.size}" if official else f"CelebA {kind} at {self.size} pixels (unofficial)"
        return {"task": f"celeba{self.size}", "name": name, "official": official, "images": sizes}

    def _download(self, absent: str) -> None:
        cause = "download is off"
        if self.download:
            from torchvision.datasets import CelebA  # slow to import

            try:
                with sole_download(self.root):
                    CelebA(self.root, download=True)  # which does nothing if another job has fetched it
                return
            except Exception as error:  # gdown may be missing, or Google Drive over its quota
                cause = f"torchvision's download failed ({str(error).strip().partition(chr(10))[0]})"
        raise UsageError(
            f"{absent}, and {cause}.\n"
            f"Get {IMAGES}.zip and {PARTITION_FILES[0]} from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, or the "
            "archive from https://www.kaggle.com/datasets/jessicali9530/celeba-dataset.\n"
            f"Put them in {self.root / 'celeba'}, zipped or not, or point --data.root at them."
        )


def _list_celeba(root: Path) -> tuple[list[ImageFile], list[str]]:
    tables = (place / name for place in _places(root, SEARCH_DEPTH) for name in PARTITION_FILES)
    table = next((table for table in tables if table.is_file()), None) if root.exists() else None
    if table is None:
        raise FileNotFoundError(f"There is no {PARTITION_FILES[0]} or .csv under {root}")
    partitions = _read_partitions(table)
    first = next(iter(partitions))
    folders = (
        folder for place in _places(root, SEARCH_DEPTH) for folder in (place / IMAGES, place / IMAGES / IMAGES, place)
    )
    folder = next((folder for folder in folders if (folder / first).is_file()), None)
    if folder is None:
        raise FileNotFoundError(f"There is no {IMAGES}/{first} under {root}")
    return [folder / name for name in partitions], ["test" if part == "2" else TRAIN for part in partitions.values()]


def _places(place: ImageFile, depth: int) -> Iterator[ImageFile]:
    """``place`` and the likely folders and archives under it, unpacked ones first."""
    if place.is_file():
        if not isinstance(place, Path):
            raise UsageError(f"{place} is an archive inside an archive. Unzip the outer one; the inner can stay.")
        try:
            place = zipfile.Path(place)
        except zipfile.BadZipFile as error:
            raise UsageError(f"{place} is truncated or is not a zip archive. Fetch it again.") from error
    yield place
    if depth and place.name != IMAGES:
        children: list[ImageFile] = [child for child in place.iterdir() if SEARCHED.search(child.name)]
        for child in sorted(children, key=lambda child: (child.is_file(), child.name)):
            if not child.name.startswith(".") and (child.is_dir() or child.name.lower().endswith(".zip")):
                yield from _places(child, depth - 1)


def _read_partitions(table: ImageFile) -> dict[str, str]:
    partitions = {}
    for number, line in enumerate(table.read_text(encoding="utf-8-sig", errors="replace").splitlines(), start=1):
        if row := PARTITION_ROW.fullmatch(line.strip()):
            partitions[row[1]] = row[2]
        elif line.strip(" \t,;") and "image_id" not in line.lower():
            raise UsageError(f"{table}, line {number}: expected an image's name and 0, 1 or 2, got {line[:40]!r}.")
    if "2" not in partitions.values():
        raise UsageError(f"{table} lists no test images (partition 2). Is it truncated?")
    return partitions
