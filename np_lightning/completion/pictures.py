"""Pictures and masks as arrays, and arrays as picture files."""

import io
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from np_lightning.errors import UsageError
from np_lightning.storage.files import write_bytes

MAX_PIXELS = 25_000_000
READ_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
#: By a file's ending: its format, and the options that change the known pixels least.
WRITTEN: dict[str, tuple[str, dict[str, int]]] = {
    ".png": ("PNG", {}),
    ".bmp": ("BMP", {}),
    ".webp": ("WEBP", {"lossless": True}),
    **dict.fromkeys((".tif", ".tiff"), ("TIFF", {})),
    **dict.fromkeys((".jpg", ".jpeg"), ("JPEG", {"quality": 95, "subsampling": 0})),
}
SIXTEEN_BIT_FORMATS = ("PNG", "TIFF")
#: A mask's edges may be soft, but with a larger share of middle tones it is a picture.
MAX_MIDDLE_TONES = 0.25

Source = str | Path | Image.Image | np.ndarray


class Picture(NamedTuple):
    values: np.ndarray  # [H, W, 1 or 3], float32 from 0 to 1
    known: np.ndarray  # [H, W], False where it is transparent
    white: int = 255  # 65535 for 16-bit grey
    colour_profile: bytes | None = None


def read_picture(source: Source, role: str = "image") -> Picture:
    if isinstance(source, np.ndarray):
        return _from_array(source, role)
    if isinstance(source, Image.Image):
        return _from_image(source, f"The {role}")
    if not isinstance(source, str | Path):
        raise UsageError(f"The {role} must be a file, a PIL image or a NumPy array, got {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.exists():
        raise UsageError(f"There is no {role} {source}.")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),  # our limit is lower
            Image.open(path, formats=READ_FORMATS) as image,
        ):
            return _from_image(image, str(source))
    except Image.UnidentifiedImageError as error:
        raise UsageError(f"{source} is not an image in one of these formats: {', '.join(READ_FORMATS)}.") from error
    except Image.DecompressionBombError as error:
        raise UsageError(f"{source} has far more than the limit of {MAX_PIXELS:,} pixels. Crop it.") from error
    except (OSError, SyntaxError) as error:  # Pillow reports a damaged PNG as a SyntaxError
        raise UsageError(f"Cannot read {source}: {error}.") from error


def _check_size(height: int, width: int, name: str) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise UsageError(f"{name} has {width:,} x {height:,} pixels, and must have from 1 to {MAX_PIXELS:,} in all.")


def _from_image(image: Image.Image, name: str) -> Picture:
    _check_size(image.height, image.width, name)  # from the header, before anything is decoded
    if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a camera's JPEG with its previews
        raise UsageError(f"{name} holds several frames. Save one of them as a picture.")
    image = ImageOps.exif_transpose(image)
    profile = None if image.mode == "CMYK" else image.info.get("icc_profile")
    if image.mode == "F":
        return _from_array(np.asarray(image), "image")
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip at 255
        levels = np.asarray(image)
        if levels.min() < 0 or levels.max() > 65535:
            raise UsageError(f"{name} has more than 16 bits a pixel.")
        known = levels != image.info.get("transparency", -1)
        return Picture(levels[..., None] / np.float32(65535), known, 65535, profile)
    levels = np.asarray(image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA"))
    return Picture(levels[..., :-1] / np.float32(255), levels[..., -1] >= 128, 255, profile)


def _from_array(array: np.ndarray, role: str) -> Picture:
    """Bytes, or numbers from 0 to 1 with NaN for the unknown. A second or fourth channel is the opacity."""
    channels = array[..., None] if array.ndim == 2 else array
    if channels.ndim != 3 or not 1 <= channels.shape[2] <= 4:
        raise UsageError(f"The {role} must have shape [H, W] or [H, W, 1 to 4], got {list(array.shape)}.")
    _check_size(channels.shape[0], channels.shape[1], f"The {role}")
    white = 65535 if array.dtype == np.uint16 else 255
    values = channels.astype(np.float32) / (white if array.dtype in (np.uint8, np.uint16) else 1)
    if (values < 0).any() or (values > 1).any():
        raise UsageError(f"The {role} is of type {array.dtype}, so its values must lie between 0 and 1. Or use uint8.")
    known = np.isnan(values).sum(axis=-1) == 0
    if values.shape[2] in (2, 4):
        values, known = values[..., :-1], known & (values[..., -1] >= 0.5)
    return Picture(np.nan_to_num(values), known, white if values.shape[2] == 1 else 255)


def read_mask(source: Source, shape: tuple[int, ...]) -> np.ndarray:
    """[H, W], True where the mask is bright: at least half as bright as its brightest pixel, and not transparent."""
    mask = read_picture(source, "mask")
    if mask.known.shape != shape:
        (height, width), (wanted_height, wanted_width) = mask.known.shape, shape
        raise UsageError(f"The mask has {width} x {height} pixels, and the image {wanted_width} x {wanted_height}.")
    brightness = mask.values.max(axis=-1) * mask.known
    if not brightness.any():
        raise UsageError("The mask marks no pixel. Paint the unknown ones white, on black.")
    brightness /= brightness.max()
    if np.mean(np.abs(brightness - 0.5) < 0.3) > MAX_MIDDLE_TONES:
        raise UsageError(
            "The mask looks like a picture. It should be white at the unknown pixels, and black elsewhere."
        )
    return brightness >= 0.5


def as_image(values: np.ndarray, white: int) -> Image.Image:
    levels = (values * white).round().astype(np.uint8 if white == 255 else np.uint16)
    return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in WRITTEN:
        raise UsageError(f"Cannot write {path}: its name must end in one of {', '.join(WRITTEN)}.")


def write_picture(picture: Picture, path: Path) -> None:
    file_format, options = WRITTEN[path.suffix.lower()]
    image = as_image(picture.values, picture.white if file_format in SIXTEEN_BIT_FORMATS else 255)
    content = io.BytesIO()
    try:
        image.save(content, file_format, icc_profile=picture.colour_profile, **options)
    except (OSError, ValueError) as error:  # JPEG and WebP limit a side's length
        raise UsageError(f"Cannot write {path}: {error}. Use .png.") from error
    write_bytes(path, content.getvalue())
