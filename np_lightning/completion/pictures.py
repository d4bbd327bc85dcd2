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
#: A GeoTIFF's tags: those that place it on the earth, and the one whose text is the value of a missing pixel.
GEO_TAGS, NO_DATA_TAG = (33550, 33922, 34264, 34735, 34736, 34737), 42113

Source = str | Path | Image.Image | np.ndarray


class Picture(NamedTuple):
    """A *raster* is one band of measurements, which has no black or white. Its values are in its own units."""

    values: np.ndarray  # [H, W, 1 or 3], floats from 0 to 1 unless it is a raster
    known: np.ndarray  # [H, W], False where it is transparent or missing
    white: int | None = 255  # 65535 for 16-bit grey, and None for a raster
    colour_profile: bytes | None = None
    dpi: tuple[float, float] | None = None  # across and down
    is_float: bool = False  # whether it came as one band of floats, which a TIFF then holds
    geo_tags: dict[int, Any] | None = None

    @property
    def limits(self) -> tuple[float, float]:
        """Of a filled pixel. A raster that has no negative value gets none."""
        return (0, 1) if self.white else (0 if self.values[self.known].min() >= 0 else -np.inf, np.inf)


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
    tags, dpi, image = getattr(image, "tag_v2", {}), _upright_dpi(image), ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    if image.mode in ("CMYK", "LAB"):  # whose profile says nothing of RGB
        image, profile = _in_srgb(image, profile), None
    if image.mode[0] in "FI":  # more than 8 bits, which convert() would clip at 255
        picture = _from_band(np.asarray(image), float(tags.get(NO_DATA_TAG, image.info.get("transparency", "nan"))))
    else:
        levels = np.asarray(image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA"))
        picture = Picture(levels[..., :-1] / np.float32(255), levels[..., -1] >= 128)
    return picture._replace(
        colour_profile=profile, dpi=dpi, geo_tags={tag: tags[tag] for tag in GEO_TAGS if tag in tags}
    )


def _from_band(levels: np.ndarray, no_data: float) -> Picture:
    """Pillow reads 16 bits from some formats as 32."""
    missing = levels == (np.float32(no_data) if levels.dtype == np.float32 else no_data)
    levels = np.where(missing, 0, levels)
    if levels.dtype.kind in "iu" and levels.min() >= 0 and levels.max() <= 65535:
        levels = levels.astype(np.uint16)
    return _from_array(np.ma.array(levels, mask=missing), "image")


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
    """Levels of 8 or 16 bits, numbers from 0 to 1, or a raster. A second or fourth channel is the opacity.

    A value that is masked or not finite is unknown.
    """
    channels = array[..., None] if array.ndim == 2 else array
    if channels.ndim != 3 or not 1 <= channels.shape[2] <= 4:
        raise UsageError(f"The {role} must have shape [H, W] or [H, W, 1 to 4], got {list(array.shape)}.")
    if array.dtype.kind not in "biuf":
        raise UsageError(f"The {role} must hold real numbers, got {array.dtype}.")
    _check_size(channels.shape[0], channels.shape[1], f"The {role}")
    values = np.ma.getdata(channels).astype(np.promote_types(array.dtype, np.float32))
    known = (np.isfinite(values) & ~np.ma.getmaskarray(channels)).all(axis=-1)
    values[~known] = 0
    white = 255
    if array.dtype.kind == "u" and array.itemsize <= 2:
        values /= (white := np.iinfo(array.dtype).max)
    elif values.min() < 0 or values.max() > 1:
        if values.shape[2] == 1:
            return Picture(values, known, white=None, is_float=True)
        raise UsageError(
            f"The {role} has several channels of type {array.dtype}, so its values must lie between 0 and 1. "
            "Use uint8, or fill one band at a time."
        )
    is_float = array.dtype.kind == "f" and values.shape[2] == 1
    if values.shape[2] in (2, 4):
        values, known = values[..., :-1], known & (values[..., -1] >= 0.5)
    return Picture(values, known, white if values.shape[2] == 1 else 255, is_float=is_float)


def read_mask(source: Source, shape: tuple[int, ...]) -> np.ndarray:
    """[H, W], True where the mask is bright: at least half as bright as its brightest pixel, and not transparent."""
    mask = read_picture(source, "mask")
    if mask.known.shape != shape:
        (height, width), (wanted_height, wanted_width) = mask.known.shape, shape
        raise UsageError(f"The mask has {width} x {height} pixels, and the image {wanted_width} x {wanted_height}.")
    brightness = mask.values.max(axis=-1, initial=0) * mask.known
    if not brightness.any():
        raise UsageError("The mask marks no pixel. Paint the unknown ones white, on black.")
    brightness /= brightness.max()
    if np.mean(np.abs(brightness - 0.5) < 0.3) > MAX_MIDDLE_TONES:
        raise UsageError(
            "The mask looks like a picture. It should be white at the unknown pixels, and black elsewhere."
        )
    return brightness >= 0.5


def as_image(values: np.ndarray, white: int | None) -> Image.Image:
    if white is None:
        return Image.fromarray(values[..., 0].astype(np.float32))
    levels = (values * white).round().astype(np.uint8 if white == 255 else np.uint16)
    return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in WRITTEN:
        raise UsageError(f"Cannot write {path}: its name must end in one of {', '.join(WRITTEN)}.")


def check_depth(picture: Picture, path: Path) -> None:
    if picture.white is None and WRITTEN[path.suffix.lower()][0] != "TIFF":
        raise UsageError(f"Cannot write {path}: the image holds measurements, whose units only a .tif keeps.")


def write_picture(picture: Picture, path: Path) -> None:
    file_format, options = WRITTEN[path.suffix.lower()]
    white = picture.white if file_format in SIXTEEN_BIT_FORMATS else 255
    if file_format == "TIFF":
        white, options = None if picture.is_float else white, options | {"tiffinfo": picture.geo_tags or {}}
    image = as_image(picture.values, white)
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
