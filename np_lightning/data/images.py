"""Image completion: an image is a function from pixel coordinates to values."""

import math
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from filelock import FileLock

from np_lightning.batch import Batch
from np_lightning.data.base import (
    EVAL_BATCH_SIZE,
    EVALUATION_SEED,
    STRETCHED_TARGETS,
    TRAIN,
    VAL,
    Condition,
    TaskDataModule,
    TrainingLimits,
    check_max_points,
    digest_of,
    draw_sizes,
    shapes_within,
)
from np_lightning.errors import UsageError
from np_lightning.runtime.seeding import stream_rng

MAX_VALIDATION_IMAGES = 1000
#: A batch has one context size, so in a shorter test the sizes that were drawn would decide the score.
#: EMNIST's smallest test set has just so many.
MIN_TEST_BATCHES = 250
PREVIEW_CONTEXT_SHARES = (0.25, 0.5, 0.95)  # of max_points
PREVIEW_CHUNK = DIGEST_CHUNK = 1024
DOWNLOAD_TIMEOUT_SECONDS = 8


class ImageSet(NamedTuple):
    """Some rows of a uint8 array [images, height, width, channels], or of such an array in a .npy file."""

    pixels: np.ndarray | Path
    rows: np.ndarray

    def take(self, positions: np.ndarray) -> np.ndarray:
        # Mapping the file for each read keeps its pages out of the process's memory, however large it is.
        pixels = np.load(self.pixels, mmap_mode="r") if isinstance(self.pixels, Path) else self.pixels
        return np.asarray(pixels[self.rows[positions]])

    def hold_out(self, count: int, purpose: str) -> tuple["ImageSet", "ImageSet"]:
        """The remaining images, and a fixed random choice of ``count``."""
        order = stream_rng(EVALUATION_SEED, f"hold out for {purpose}").permutation(self.rows)
        return self._replace(rows=order[count:]), self._replace(rows=order[:count])


class ImageDataModule(TaskDataModule):
    """Context and targets are distinct random pixels. Coordinates lie in [-1, 1] and values in [-0.5, 0.5].

    A small test set is gone through several times, with new pixels. A subclass writes ``load``.
    """

    origin_name = "images"
    #: Whether the images are parts of pictures. ``complete`` then cuts a picture into tiles, and does not resize it.
    of_patches: bool = False
    #: Whether they are light marks on a dark ground. ``complete`` then inverts a picture with a light one.
    has_dark_ground: bool = False

    def __init__(self, size: int, channels: int, max_points: int, batch_size: int, num_workers: int) -> None:
        super().__init__(batch_size, num_workers)
        check_max_points(max_points)
        if max_points > size**2 or size < 0:
            raise UsageError(f"max_points ({max_points}) must not exceed the pixels of a {size} x {size} image.")
        self.dim_x, self.dim_y = 2, channels
        self.size, self.max_points = size, max_points
        axis = torch.linspace(-1, 1, size)
        self.coordinates = torch.cartesian_prod(axis, axis)  # [pixels, 2], row by row
        self.sets: dict[str, ImageSet] = {}

    def load(self) -> dict[str, ImageSet]:
        """The sets for "train" and each test split. Without one for "val", training images are held out."""
        raise NotImplementedError

    @classmethod
    def training_limits(cls, arguments: Mapping[str, Any]) -> TrainingLimits:
        return TrainingLimits(1, 0.5)

    def setup(self, stage: str | None = None) -> None:
        if self.sets:
            return
        sets = self.load()
        if VAL not in sets:
            count = min(MAX_VALIDATION_IMAGES, math.ceil(len(sets[TRAIN].rows) / 10))
            sets[TRAIN], sets[VAL] = sets[TRAIN].hold_out(count, "validation")
        for name, images in sets.items():
            if not len(images.rows):
                raise UsageError(f"There are too few images: none is left for the '{name}' split.")
        self.sets = sets

    def num_batches(self, stream: str) -> int:
        one_pass = self._batches_in_a_pass(stream)
        return one_pass * math.ceil(MIN_TEST_BATCHES / one_pass) if stream in self.test_splits else one_pass

    def _batches_in_a_pass(self, stream: str) -> int:
        return math.ceil(len(self.sets[stream].rows) / EVAL_BATCH_SIZE)

    def origins(self, stream: str, index: int) -> np.ndarray:
        return self._positions(stream, index)

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        return ImageDataModule.make_share(self, stream, index, rng, slice(None))

    def make_share(self, stream: str, index: int, rng: np.random.Generator, share: slice) -> Batch:
        positions = self._positions(stream, index)
        images = torch.from_numpy(self.sets[stream].take(positions[share])).flatten(1, 2)
        num_context, num_targets = draw_sizes(self.max_points, rng)
        return self._split(images, rng.random((len(positions), images.shape[1]))[share], num_context, num_targets)

    def stretched_batch(
        self, rng: np.random.Generator, num_context: int, width: float = 1.0
    ) -> tuple[Batch, None] | None:
        if width != 1 or num_context + STRETCHED_TARGETS > self.size**2:
            return None
        pictures = self.sets[self.test_splits[0]]
        images = torch.from_numpy(pictures.take(rng.integers(len(pictures.rows), size=EVAL_BATCH_SIZE))).flatten(1, 2)
        return self._split(images, rng.random(images.shape[:2]), num_context, STRETCHED_TARGETS), None

    def _split(self, images: torch.Tensor, draws: np.ndarray, num_context: int, num_targets: int) -> Batch:
        """The largest of one random number per pixel are distinct pixels in a random order."""
        chosen = torch.from_numpy(draws).topk(num_context + num_targets).indices
        values = images.take_along_dim(chosen[..., None], 1) / 255 - 0.5
        return Batch.split(self.coordinates[chosen], values, num_context)

    def padded_shapes(self) -> list[tuple[int, int]]:
        return shapes_within(self.max_points)

    def digest(self, streams: Iterable[str]) -> str | None:
        """Of the pixels. Official data has none, since JPEG decoders differ in their last bit."""
        if self.source()["official"]:
            return None
        sets = [self.sets[stream] for stream in streams]
        chunks = ((each, start) for each in sets for start in range(0, len(each.rows), DIGEST_CHUNK))
        return digest_of(
            each.take(np.arange(len(each.rows))[start:][:DIGEST_CHUNK]).tobytes() for each, start in chunks
        )

    def content_digest(self) -> str | None:
        streams = sorted(self.sets)
        if (pixels := self.digest(streams)) is None:
            return None
        return digest_of([pixels.encode(), *(f"{name} {len(self.sets[name].rows)}".encode() for name in streams)])

    def _positions(self, stream: str, index: int) -> np.ndarray:
        count = len(self.sets[stream].rows)
        if stream != TRAIN:
            # Shuffled, so that a shortened test is a fair sample even of a set that is sorted by class.
            passes, index = divmod(index, self._batches_in_a_pass(stream))
            return _shuffled(EVALUATION_SEED, passes, count)[index * EVAL_BATCH_SIZE :][:EVAL_BATCH_SIZE]
        epochs, offsets = np.divmod(index * self.batch_size + np.arange(self.batch_size), count)
        return np.concatenate([_shuffled(self.seed, int(e), count)[offsets[epochs == e]] for e in np.unique(epochs)])

    def preview(self, condition: Condition) -> dict[str, Any] | None:
        if not self.may_be_pictured:
            return None
        examples = []
        for split in (VAL,) if self.hides_test else self.test_splits:
            images = self.sets[split].take(self._positions(split, 0)[: len(PREVIEW_CONTEXT_SHARES)]) / 255
            for index, (image, share) in enumerate(zip(images, PREVIEW_CONTEXT_SHARES, strict=False)):
                order = stream_rng(EVALUATION_SEED, "preview", index).permutation(self.size**2)
                observed = torch.from_numpy(order < share * min(self.max_points, self.size**2 // 2))
                values = torch.from_numpy(image).flatten(0, 1) - 0.5
                predict = condition(self.coordinates[observed][None], values[observed][None])
                parts = [predict(chunk[None]) for chunk in self.coordinates.split(PREVIEW_CHUNK)]
                mean = torch.cat([part.mean[0] for part in parts]).cpu().numpy().reshape(image.shape) + 0.5
                std = torch.cat([part.stddev[0].mean(dim=-1) for part in parts]).cpu().numpy().reshape(image.shape[:2])
                shown = observed.reshape(std.shape).byte().numpy()
                examples.append({"split": split, "image": image, "observed": shown, "mean": mean, "std": std})
        return {"kind": "images", "examples": examples}


@lru_cache(maxsize=8)
def _shuffled(seed: int, epoch: int, count: int) -> np.ndarray:
    return stream_rng(seed, "image order", epoch).permutation(count)


@contextmanager
def sole_download(root: Path) -> Iterator[None]:
    """Jobs that start together would unpack into one folder, and delete each other's files."""
    root.mkdir(parents=True, exist_ok=True)
    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT_SECONDS)  # or it would wait for ever on a network that drops packets
    try:
        with FileLock(root / ".download.lock"):
            yield
    finally:
        socket.setdefaulttimeout(previous)
