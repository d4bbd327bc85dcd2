"""Tiny generated data sets in the real ones' file layouts, for the smoke suite and for tests."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image

from np_lightning.data import celeba, emnist
from np_lightning.runtime.seeding import stream_rng


def smooth_image(index: int, size: tuple[int, int]) -> Image.Image:
    coarse = stream_rng(0, "stand-in image", index).integers(256, size=(4, 4, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def write_emnist_layout(root: Path, count: int = 94) -> None:
    raw = root / "EMNIST" / "raw"
    raw.mkdir(parents=True, exist_ok=True)
    for part, (images, labels) in enumerate(emnist.FILES.values()):
        pixels = b"".join(smooth_image(part * count + i, (28, 28)).convert("L").tobytes() for i in range(count))
        (raw / images).write_bytes(struct.pack(">4I", 0x803, count, 28, 28) + pixels)
        (raw / labels).write_bytes(struct.pack(">2I", 0x801, count) + bytes(i % 47 for i in range(count)))


def write_celeba_layout(root: Path, count: int = 24) -> None:
    images = root / "celeba" / celeba.IMAGES
    images.mkdir(parents=True, exist_ok=True)
    names = [f"{index + 1:06}.jpg" for index in range(count)]
    for index, name in enumerate(names):
        smooth_image(index, (178, 218)).save(images / name)
    rows = "".join(f"{name} {3 * index // count}\r\n" for index, name in enumerate(names))
    (images.parent / celeba.PARTITION_FILES[0]).write_bytes(rows.encode())
