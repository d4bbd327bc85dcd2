"""Image files resized once into a uint8 .npy file."""

import hashlib
import io
import os
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image, ImageOps

from np_lightning.errors import UsageError
from np_lightning.runtime.cores import allowed_cores
from np_lightning.runtime.progress import progress_bar
from np_lightning.storage.files import replacing

#: A file on disk or in a zip archive.
ImageFile = Path | zipfile.Path

CHUNK = 256
MAX_THREADS = 8


def cache_path(files: Sequence[ImageFile], size: int, channels: int, cache_dir: str | None) -> Path:
    """The name is a hash of the files' identities, so a changed source or size is simply another cache."""
    digest = hashlib.sha256()
    for file in files:
        try:
            digest.update(os.fsencode(_identity(file)))
        except (FileNotFoundError, KeyError) as error:
            raise UsageError(f"The image {file} is missing.") from error
    folder = Path(cache_dir or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "np-lightning").expanduser()
    return folder / f"images-{digest.hexdigest()[:20]}-{size}x{size}x{channels}.npy"


def build_cache(path: Path, files: Sequence[ImageFile], size: int, channels: int) -> None:
    """Write [files, size, size, channels] a chunk at a time, unless it is there already."""
    if is_whole(path):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # runs that start together build it once
        if is_whole(path):
            return
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(files), size, size, channels)}
        with (
            replacing(path) as partial,
            partial.open("wb") as cache,
            ThreadPoolExecutor(min(MAX_THREADS, allowed_cores())) as pool,
            progress_bar(f"Resizing to {size} x {size}", len(files), "image") as bar,
        ):
            np.lib.format.write_array_header_1_0(cache, header)
            for start in range(0, len(files), CHUNK):
                for pixels in pool.map(lambda file: _resized(file, size, channels), files[start : start + CHUNK]):
                    cache.write(pixels)
                    bar.update()


def is_whole(path: Path) -> bool:
    try:
        np.load(path, mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError):
        return False
    return True


def _identity(file: ImageFile) -> str:
    if isinstance(file, Path):
        stat = file.stat()
        return f"{file} {stat.st_size} {stat.st_mtime_ns}\n"
    member = file.root.getinfo(file.at)  # type: ignore[attr-defined]
    return f"{file} {member.file_size} {member.CRC}\n"


def _resized(file: ImageFile, size: int, channels: int) -> bytes:
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(file.read_bytes())))
        if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip at 255
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB" if channels == 3 else "L").resize((size, size), Image.Resampling.BICUBIC).tobytes()
    except Exception as error:  # each of Pillow's decoders fails in its own way
        cause = "it is not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise UsageError(f"Cannot read {file}: {cause}. Replace or remove it.") from error
