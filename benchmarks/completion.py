"""`complete` on held-out images, beside the nearest known pixel and linear interpolation.

python -m benchmarks.completion --emnist ROOT --photos FOLDER [--picture docs/completed.png]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.interpolate import griddata
from scipy.ndimage import distance_transform_edt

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


def nearest(image, known):
    return image[tuple(distance_transform_edt(~known, return_distances=False, return_indices=True))]


def linear(image, known):
    sources = known & (distance_transform_edt(known) <= 2)  # the others are corners of no triangle that matters
    filled = nearest(image, known)
    inside = griddata(np.argwhere(sources), image[sources], np.argwhere(~known))
    filled[~known] = np.where(np.isnan(inside), filled[~known], inside)
    return filled


def measure(name, model, images, hide):
    squares, inside, seconds = [], [], 0.0
    for seed, levels in enumerate(images):
        image, known = levels / 255, hide(levels.shape[:2], seed)
        started = time.process_time()
        done = np_lightning.complete(levels, model, mask=~known, device="cpu", threads=1)
        seconds += time.process_time() - started
        answers = (done.mean, nearest(image, known), linear(image, known))
        squares.append([np.mean((answer - image)[~known] ** 2) for answer in answers])
        inside.append(np.mean((np.abs(done.mean - image) <= NORMAL_95TH * done.std)[~known]))
    ours, near, line = np.sqrt(np.mean(squares, axis=0))
    cells = f"{ours:.4f} | {near:.4f} | {line:.4f} | {ours / near:.2f} | {np.mean(inside):.0%}"
    print(f"| {len(images)} {name} | {hide.__name__.replace('_', ' ')} | {cells} | {seconds / len(images):.2f} |")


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
    parser.add_argument("--emnist", required=True)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--picture", help="draw the first images there, and measure nothing")
    options = parser.parse_args()
    emnist = EMNISTDataModule(options.emnist)
    emnist.setup()
    digits, letters = (
        images.take(np.random.default_rng(0).permutation(len(images.rows))[:CHARACTERS])
        for images in (emnist.sets["seen"], emnist.sets["unseen"])
    )
    photos = [np.asarray(Image.open(file).convert("RGB")) for file in sorted(options.photos.rglob("*.jpg"))]
    if options.picture:
        middles = [photo[110:238, 110:238] for photo in photos[:: len(photos) // 3 + 1]]
        hidings = (a_fifth, a_fifth, all_but_a_square)
        examples = [("emnist", digit, hide) for digit, hide in zip(digits, hidings, strict=False)]
        draw(
            examples + [("photos", photo, hide) for photo, hide in zip(middles, hidings, strict=True)], options.picture
        )
        return
    print("| Images | Known | RMSE | Nearest pixel | Linear | Ratio to nearest | Within 1.645 std | CPU seconds each |")
    for hide in (a_fifth, all_but_a_square):
        measure("digits", "emnist", digits, hide)
        measure("letters", "emnist", letters, hide)
        measure("photos", "photos", photos, hide)


if __name__ == "__main__":
    main()
