"""Pictures and masks as arrays, and arrays as picture files."""

import io
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from np_lightning.errors import UsageError
from np_lightning.storage.files import write_bytes
from np_lightning.storage.pixels import MAX_METADATA_BYTES, MAX_PIXELS, large_metadata

READ_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
#: By a file's ending: its format, and the options that change the known pixels least.
WRITTEN: dict[str, tuple[str, dict[str, Any]]] = {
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
    dpi: tuple[float, float] | None = None  # across and down


def read_picture(source: Source, role: str = "image") -> Picture:
    if isinstance(source, np.ndarray):
        return _from_array(source, role)
    if not isinstance(source, str | Path | Image.Image):
        raise UsageError(f"The {role} must be a file, a PIL image or a NumPy array, got {type(source).__name__}.")
    name = f"The {role}" if isinstance(source, Image.Image) else str(source)
    try:
        # Our limit is lower than the one that Pillow warns of.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), large_metadata():
            if isinstance(source, Image.Image):
                return _from_image(source, name)
            with Image.open(Path(source).expanduser(), formats=READ_FORMATS) as image:
                return _from_image(image, name)
    except UsageError:
        raise
    except FileNotFoundError as error:
        raise UsageError(f"There is no {role} {source}.") from error
    except Image.UnidentifiedImageError as error:
        raise UsageError(f"{name} is not an image in one of these formats: {', '.join(READ_FORMATS)}.") from error
    except Image.DecompressionBombError as error:
        raise UsageError(f"{name} has far more than the limit of {MAX_PIXELS:,} pixels. Crop it.") from error
    except (OSError, SyntaxError, ValueError) as error:  # Pillow reports a damaged PNG as any of these
        if "MAX_TEXT" in str(error):
            limit = f"{MAX_METADATA_BYTES // 10**6} MB"
            raise UsageError(f"{name} has more than {limit} of metadata. Save it without that.") from error
        raise UsageError(f"Cannot read {name}: {error}.") from error


def files_behind(source: Source | None, outputs: list[str | Path | None]) -> list[str | Path]:
    """The file that a source names or was opened from, and those of ``outputs`` that hold the very same pixels."""
    if source is None or isinstance(source, str | Path):
        return [source] if source else []
    found: list[str | Path] = [os.fsdecode(name)] if (name := getattr(source, "filename", "")) else []
    for output in outputs:  # a converted copy, or an array, has forgotten its file
        if output and Path(output).expanduser().is_file():
            with suppress(UsageError):
                ours, theirs = read_picture(source), read_picture(output)
                if np.array_equal(ours.known, theirs.known) and (ours.values == theirs.values).all():
                    found.append(output)
    return found


def _check_size(height: int, width: int, name: str) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise UsageError(f"{name} has {width:,} x {height:,} pixels, and must have from 1 to {MAX_PIXELS:,} in all.")


def _from_image(image: Image.Image, name: str) -> Picture:
    _check_size(image.height, image.width, name)  # from the header, before anything is decoded
    if getattr(image, "is_animated", False) and image.format != "MPO":  # a camera's JPEG with its previews
        raise UsageError(f"{name} holds several frames. Save one of them as a picture.")
    dpi, image = _upright_dpi(image), ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    if image.mode == "F":
        return _from_array(np.asarray(image), "image")._replace(dpi=dpi)
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip at 255
        levels = np.asarray(image)
        if levels.min() < 0 or levels.max() > 65535:
            raise UsageError(f"{name} has more than 16 bits a pixel.")
        known = levels != image.info.get("transparency", -1)
        return Picture(levels[..., None] / np.float32(65535), known, 65535, profile, dpi)
    if image.mode in ("CMYK", "LAB"):  # whose profile says nothing of RGB
        image, profile = _in_srgb(image, profile), None
    levels = np.asarray(image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA"))
    return Picture(levels[..., :-1] / np.float32(255), levels[..., -1] >= 128, 255, profile, dpi)


def _upright_dpi(image: Image.Image) -> tuple[float, float] | None:
    """Once the picture is turned as its EXIF says."""
    tags, exif = ExifTags.Base, image.getexif()
    unit = 2.54 if exif.get(tags.ResolutionUnit) == 3 else 1  # 3 stands for centimetres
    try:
        stated = image.info.get("dpi") or [unit * exif[tag] for tag in (tags.XResolution, tags.YResolution)]
        across, down = map(float, stated)
    except (KeyError, TypeError, ValueError):
        return None
    if not (1 < across < 2**16 and 1 < down < 2**16):  # Pillow gives 1 for a TIFF that states none
        return None
    return (down, across) if exif.get(tags.Orientation) in (5, 6, 7, 8) else (across, down)


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """The same colours, for a file with no profile. Levels that are sRGB already, but for rounding, stay."""
    plain = image.convert("RGB")
    with suppress(ImageCms.PyCMSError):  # a viewer ignores a damaged profile too
        if profile:
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
            if converted and np.abs(np.asarray(converted, np.int16) - np.asarray(plain)).max() > 1:
                return Image.fromarray(np.asarray(converted))
    return plain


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
    profile, content = picture.colour_profile, io.BytesIO()
    # A BMP gets no profile, and WebP stores grey as RGB, which a grey profile does not fit.
    if profile and (file_format == "BMP" or (file_format == "WEBP" and image.mode == "L")):
        image, profile = _in_srgb(image, profile).convert(image.mode), None
    if picture.dpi and file_format == "WEBP":  # which has only EXIF to say it in
        exif, tags = Image.Exif(), ExifTags.Base
        exif.update({tags.XResolution: picture.dpi[0], tags.YResolution: picture.dpi[1], tags.ResolutionUnit: 2})
        options = options | {"exif": exif}
    elif picture.dpi:
        options = options | {"dpi": picture.dpi}
    try:
        image.save(content, file_format, icc_profile=profile, **options)
    except (OSError, ValueError) as error:  # JPEG and WebP limit a side's length
        raise UsageError(f"Cannot write {path}: {error}. Use .png.") from error
    write_bytes(path, content.getvalue())
