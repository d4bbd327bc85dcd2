"""``np_lightning.complete``"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from np_lightning.completion.filling import Filler
from np_lightning.completion.pictures import (
    Source,
    as_image,
    check_depth,
    check_ending,
    files_behind,
    read_mask,
    read_picture,
    write_picture,
)
from np_lightning.drawing import UNOBSERVED_RGB, show_image
from np_lightning.errors import UsageError
from np_lightning.models.weights import Weights, shared_model
from np_lightning.runtime.devices import using_device
from np_lightning.runtime.seeding import seeded, stream_rng
from np_lightning.storage.figures import save_figure
from np_lightning.tables.destinations import picture_file, unused_file

MAX_PLOTTED_PIXELS = 1000  # along a side


class Completion(NamedTuple):
    """The arrays run from 0 for black to 1 for white, or are in a raster's own units.

    Attributes:
        image: The filled picture: 8-bit grey or RGB, 16-bit grey, or a raster's 32-bit floats.
        mean: [H, W, 1 or 3]. Known pixels are unchanged.
        std: [H, W, 1 or 3], which is 0 at known pixels.
        known: [H, W]
        rmse: At the pixels that ``keep`` has hidden.
    """

    image: Image.Image
    mean: np.ndarray
    std: np.ndarray
    known: np.ndarray
    rmse: float | None


def complete(
    image: Source,
    model: Weights = "photos",
    mask: Source | None = None,
    keep: float | None = None,
    out: str | Path | None = None,
    plot: str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> Completion:
    """Fill in the unknown pixels of a picture: those that are transparent or NaN, and any that mask or keep add.

    Args:
        image: A picture of up to 25 million pixels, or one band of measurements in any units.
        model: photos for any picture, emnist for one handwritten character, or a run that trained on images.
        mask: A picture of the same size, white at the unknown pixels and black elsewhere.
        keep: A share of the pixels, such as 0.1. The rest are hidden at random.
        out: Where to write the filled picture: .png, .jpg, .webp, .tif or .bmp.
        plot: Where to draw the known pixels, the mean and the std: .png, .pdf or .svg.
        seed: Chooses the pixels to keep.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
    """
    if keep is not None and not 0 < keep < 1:
        raise UsageError(f"keep must lie between 0 and 1, such as 0.1, got {keep}.")
    if out is not None:
        check_ending(Path(out))
    inputs = [*files_behind(image, [out, plot]), *files_behind(mask, [out, plot])]
    out = unused_file(out, "--out", model, *inputs)
    plot = picture_file(plot, model, *inputs, out)
    picture = read_picture(image)
    if out:
        check_depth(picture, out)
    given = picture.known if mask is None else picture.known & ~read_mask(mask, picture.known.shape)
    if not given.any():
        raise UsageError("No pixel is known: all are transparent or NaN, or white in the mask.")
    known = given if keep is None else kept_pixels(given, keep, seed)
    if known.all():
        raise UsageError("No pixel is unknown. Make some transparent, mark them with --mask, or hide some with --keep.")

    with using_device(device, threads) as chosen:
        network = shared_model(model, chosen)
        with seeded(seed, "complete", network.device):
            mean, std = Filler.of(network).fill_picture(picture._replace(known=known))
    errors = (mean - picture.values)[given & ~known]
    rmse = float(np.sqrt(np.mean(errors**2))) if errors.size else None
    completion = Completion(as_image(mean, picture.white), mean, std, known, rmse)
    if out:
        write_picture(picture._replace(values=mean), out)
    if plot:
        save_figure(draw_completion(completion), plot)
    return completion


def kept_pixels(given: np.ndarray, share: float, seed: int) -> np.ndarray:
    if seed < 0:
        raise UsageError(f"seed must not be negative, got {seed}.")
    places, kept = np.flatnonzero(given), np.zeros(given.shape, bool)
    kept.flat[stream_rng(seed, "kept pixels").choice(places, max(1, round(share * len(places))), replace=False)] = True
    return kept


def draw_completion(completion: Completion) -> Figure:
    height, width = completion.known.shape
    every = slice(None, None, -(-max(height, width) // MAX_PLOTTED_PIXELS))
    mean, std, known = (part[every, every] for part in (completion.mean, completion.std, completion.known))
    if completion.image.mode not in ("L", "RGB"):  # 16 bits and rasters are shown in their own range
        low, high = np.quantile(mean, [0.005, 0.995])
        mean = np.clip((mean - low) / ((high - low) or 1), 0, 1)
    panels = {
        f"Known pixels ({completion.known.mean():.1%})": np.where(known[..., None], mean, UNOBSERVED_RGB),
        "Mean": mean * np.ones(3),
        "Std": std.mean(axis=-1),
    }
    figure = Figure(figsize=(12, 0.5 + 3.6 * np.clip(height / width, 0.3, 2)), layout="compressed")
    for axes, (title, pixels) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        shown = show_image(axes, pixels, float(completion.std.max()))
        axes.set_title(title)
    figure.colorbar(
        shown, ax=axes, label="in the image's units" if completion.image.mode == "F" else "black to white is 1"
    )
    return figure
