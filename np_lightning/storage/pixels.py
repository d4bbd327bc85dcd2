"""The limits of a picture, and arrays that are only ever shown, in a form that a JSON file holds in little space."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from np_lightning.errors import UsageError

MAX_PIXELS = 25_000_000
#: Of a PNG's compressed text or colour profile. Photoshop's history of a picture can pass Pillow's own limit of 1 MB.
MAX_METADATA_BYTES = 32_000_000


@contextmanager
def large_metadata() -> Iterator[None]:
    """Open and decode a picture inside this."""
    usual = PngImagePlugin.MAX_TEXT_CHUNK
    PngImagePlugin.MAX_TEXT_CHUNK = max(usual, MAX_METADATA_BYTES)
    try:
        yield
    finally:
        PngImagePlugin.MAX_TEXT_CHUNK = usual


def packed(values: Any) -> dict[str, Any]:
    """[H, W] or [H, W, 1 or 3] as a PNG, with 256 levels between the least and the greatest value."""
    array = np.nan_to_num(np.asarray(values, dtype=float), posinf=0, neginf=0)
    low, high = float(array.min()), float(array.max())
    levels = np.rint(255 * (array - low) / ((high - low) or 1)).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(levels[..., 0] if array.shape[2:] == (1,) else levels).save(file, format="png")
    return {"shape": list(array.shape), "range": [low, high], "png": base64.b64encode(file.getvalue()).decode()}


def unpacked(stored: Any) -> np.ndarray:
    """Also of a plain array, or of the nested lists that earlier records hold."""
    if not isinstance(stored, dict):
        return np.asarray(stored)
    image = PngImagePlugin.PngImageFile(io.BytesIO(base64.b64decode(stored["png"])))  # which reads only the header
    if image.width * image.height > MAX_PIXELS:
        raise UsageError(f"A record holds a picture of more than {MAX_PIXELS:,} pixels.")
    levels = np.asarray(image)
    low, high = stored["range"]
    return low + (high - low) / 255 * levels.reshape(stored["shape"])
