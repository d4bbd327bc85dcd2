"""`complete` on held-out images, beside simple methods. Times are CPU seconds of one thread.

python -m benchmarks.completion [--emnist ROOT] [--photos FOLDER] [--picture docs/completed.png]
"""

import argparse
import time
from itertools import repeat
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from scipy.interpolate import griddata
from scipy.ndimage import distance_transform_edt, gaussian_filter
from skimage.restoration import inpaint_biharmonic

import np_lightning
from np_lightning.completion.complete import kept_pixels
from np_lightning.data import EMNISTDataModule
from np_lightning.drawing import UNOBSERVED_RGB, show_image

CHARACTERS = 300
NORMAL_95TH = 1.645


def a_fifth(shape, seed):
    return kept_pixels(np.ones(shape, bool), 0.2, seed)


def all_but_a_square(shape, seed):
    """Its side is a third of a character's, or 32 pixels. It lies in the middle half."""
    side, known = min(32, min(shape) // 3), np.ones(shape, bool)
    top, left = np.random.default_rng(seed).integers(np.array(shape) // 4, 3 * np.array(shape) // 4 - side)
    known[top : top + side, left : left + side] = False
    return known


def all_but_scratches(shape, seed):
    """Straight lines of 3 pixels' width between random points, one for each 30 pixels of the shorter side."""
    rng, known = np.random.default_rng(seed), Image.new("1", shape[::-1], True)
    for ends in rng.integers(shape[::-1] * 2, size=(min(shape) // 30, 4)):
        ImageDraw.Draw(known).line(ends.tolist(), False, width=3)
    return np.asarray(known)


def nearest(image, known):
    return image[tuple(distance_transform_edt(~known, return_distances=False, return_indices=True))]


def linear(image, known):
    sources = known & (distance_transform_edt(known) <= 2)  # the others are corners of no triangle that matters
    filled = nearest(image, known)
    inside = griddata(np.argwhere(sources), image[sources], np.argwhere(~known))
    filled[~known] = np.where(np.isnan(inside), filled[~known], inside)
    return filled


def biharmonic(image, known):
    return inpaint_biharmonic(image, ~known, channel_axis=-1)


def measure(name, model, images, hide, peers):
    """The images are [H, W, C], as bytes or as a raster. RMSEs pool the images, and times are their means."""
    squares, seconds, inside = [], [], []
    for seed, levels in enumerate(images):
        image, known = levels / 255 if levels.dtype == np.uint8 else levels, hide(levels.shape[:2], seed)
        times = [time.process_time()]
        done = np_lightning.complete(levels, model, mask=~known, device="cpu", threads=1)
        answers = [done.mean]
        for peer in peers:
            times.append(time.process_time())
            answers.append(peer(image * known[..., None], known))
        seconds.append(np.diff([*times, time.process_time()]))
        squares.append([np.mean((answer - image)[~known] ** 2) for answer in answers])
        inside.append(np.mean((np.abs(done.mean - image) <= NORMAL_95TH * done.std)[~known]))
    print(f"{len(images)} {name}, {hide.__name__.replace('_', ' ')}: {np.mean(inside):.1%} within 1.645 std")
    errors, wins = np.sqrt(np.mean(squares, axis=0)), np.sum(np.less(squares, np.array(squares)[:, :1]), axis=0)
    for method, error, won, taken in zip([None, *peers], errors, wins, np.mean(seconds, axis=0), strict=True):
        beside = f"; ours has {errors[0] / error:.3f} times that, and loses on {won}" if method else ""
        print(f"  {method.__name__ if method else 'complete'}: RMSE {error:.4f} in {taken:.2f} s{beside}", flush=True)


def fields(count, smoothness):
    """Made-up rasters of 96 x 96 with a std of 100: noise, blurred by a Gaussian of so many pixels."""
    noise = np.random.default_rng(0).normal(size=(count, 96, 96, 1))
    smooth = gaussian_filter(noise, smoothness, mode="wrap", axes=(1, 2))
    return 500 + 100 * smooth / smooth.std()


def draw(examples, path):
    figure = Figure(figsize=(1.45 * len(examples) + 0.3, 5.9), layout="compressed")
    for seed, (column, (model, levels, hide)) in enumerate(
        zip(figure.subplots(4, len(examples)).T, examples, strict=True)
    ):
        done = np_lightning.complete(levels, model, mask=~hide(levels.shape[:2], seed))
        original = levels / 255 * np.ones(3)
        known = np.where(done.known[..., None], original, UNOBSERVED_RGB)
        panels = {"Known": known, "Filled in": done.mean * np.ones(3), "Std": done.std.mean(-1), "Original": original}
        for axes, (name, pixels) in zip(column, panels.items(), strict=True):
            show_image(axes, pixels, done.std.max())
            axes.set_ylabel("" if seed else name)
    figure.savefig(path, dpi=100)
    Image.open(path).convert("RGB").save(path, optimize=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emnist")
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--model", default="photos", help="for the photos and the rasters")
    parser.add_argument("--picture", help="draw the first images of both sets there, and measure nothing")
    options = parser.parse_args()
    characters, photos = {}, []
    if options.emnist:
        emnist = EMNISTDataModule(options.emnist)
        emnist.setup()
        for name, images in {"digits": emnist.sets["seen"], "letters": emnist.sets["unseen"]}.items():
            characters[name] = images.take(np.random.default_rng(0).permutation(len(images.rows))[:CHARACTERS])
    if options.photos:
        photos = [np.asarray(Image.open(file).convert("RGB")) for file in sorted(options.photos.rglob("*.jpg"))]
    if options.picture:
        middles = [photo[110:238, 110:238] for photo in photos[:: len(photos) // 3 + 1]]
        examples = [*zip(repeat("emnist"), characters["digits"], (a_fifth, a_fifth, all_but_a_square))]
        draw(
            [*examples, *zip(repeat(options.model), middles, (a_fifth, all_but_scratches, all_but_a_square))],
            options.picture,
        )
        return
    for name, images in characters.items():
        for hide in (a_fifth, all_but_a_square):
            measure(name, "emnist", images, hide, [nearest, linear])
    if photos:
        np_lightning.complete(photos[0], options.model, keep=0.5, threads=1)  # loads the weights, which is not timed
        for name, images in {"photos": photos, "smooth rasters": fields(10, 6)}.items():
            for hide in (a_fifth, all_but_a_square, all_but_scratches):
                measure(name, options.model, images, hide, [biharmonic])


if __name__ == "__main__":
    main()
