"""Arrays that are only ever shown as pictures, in a form that a JSON file holds in little space."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image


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
    levels = np.asarray(Image.open(io.BytesIO(base64.b64decode(stored["png"])), formats=["png"]))
    low, high = stored["range"]
    return low + (high - low) / 255 * levels.reshape(stored["shape"])
