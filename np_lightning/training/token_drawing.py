"""The picture of ``token_maps``."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from np_lightning.errors import counted
from np_lightning.storage.figures import DPI, literal
from np_lightning.storage.pixels import unpacked

COLOURS: dict[str, Any] = {"cmap": "magma", "vmin": 0, "vmax": 1, "interpolation": "nearest"}
READS, READ_BY = "What each token reads", "Which targets read it"
#: Inches, of one map of a picture.
TILE = 0.55


def draw_token_maps(maps: dict[str, Any], title: str = "") -> Figure:
    figure = _on_a_curve(maps) if "xc" in maps["picture"] else _on_a_plane(maps)
    facts = f"{counted(maps['tokens'], 'pseudo-tokens')}, {counted(maps['picture']['context_size'], 'context points')}"
    figure.suptitle(literal(f"{title}: {facts}") if title else facts)
    return figure


def _on_a_curve(maps: dict[str, Any]) -> Figure:
    """A column for each layer, and in it a row for each token. Fixed margins spare it a slow layout."""
    picture = maps["picture"]
    columns, (low, high) = max(len(picture["reads"]), len(picture["read_by"])), picture["range"]
    figure = Figure(figsize=(max(6, 1.9 * columns + 0.8), 5.6), dpi=DPI)
    inch = 1 / figure.get_figwidth()
    figure.subplots_adjust(left=0.8 * inch, right=1 - 0.1 * inch, bottom=0.09, top=0.92, wspace=0.08, hspace=0.25)
    context, *rows = figure.subplots(3, columns, sharex=True, sharey="row", squeeze=False, height_ratios=[1, 2, 2])
    for axes in context:
        axes.scatter(picture["xc"], picture["yc"], s=6, color="black")
    context[0].set_ylabel("Context")
    for row, label, key in zip(rows, (READS, READ_BY), ("reads", "read_by"), strict=True):
        for index, axes in enumerate(row):
            own = index - (columns - len(picture[key]))  # targets may read only the last layers
            if own < 0:
                axes.set_frame_on(False)
                axes.tick_params(bottom=False, labelbottom=False)
                continue
            extent = (low, high if high > low else low + 1, 0, 1)
            axes.imshow(unpacked(picture[key][own]), extent=extent, aspect="auto", origin="lower", **COLOURS)
            axes.set_title(_layer_name(maps, key, own, ": "), fontsize=9)
        row[0].set(ylabel=label, yticks=[])
    figure.supxlabel("x", fontsize=10)
    return figure


def _on_a_plane(maps: dict[str, Any]) -> Figure:
    """A row for each layer, and in it a map for each token. One mosaic draws far faster than an axes for each."""
    picture = maps["picture"]
    rows, columns = max(len(picture["reads"]), len(picture["read_by"])), max(4, len(picture["shown"]))
    figure = Figure(figsize=(TILE * (2 * columns + 2) + 2.2, TILE * rows + 1.3), dpi=DPI, layout="constrained")
    context, *mosaics = figure.subplots(1, 3, width_ratios=[2, columns, columns])
    values = unpacked(picture["context"])

    def upright(plane: np.ndarray) -> np.ndarray:
        return plane if picture["is_image"] else np.rot90(plane)  # which has the second input upwards

    context.imshow(upright(values), cmap="gray", interpolation="nearest")
    context.set(title="Context", xticks=[], yticks=[])
    for axes, title, key in zip(mosaics, (READS, READ_BY), ("reads", "read_by"), strict=True):
        tiles = [[upright(token.reshape(values.shape)) for token in unpacked(block)] for block in picture[key]]
        _draw_mosaic(axes, tiles)
        axes.set_xticks(range(len(tiles[0])), [str(token + 1) for token in picture["shown"]])
        axes.set_yticks(range(len(tiles)), [_layer_name(maps, key, row, "\n") for row in range(len(tiles))], fontsize=8)
        axes.set(title=title, xlabel="token" if len(tiles[0]) == maps["tokens"] else "the most read tokens")
    return figure


def _draw_mosaic(axes: Axes, tiles: list[list[np.ndarray]]) -> None:
    mosaic = np.block([[np.pad(tile, 1, constant_values=np.nan) for tile in row] for row in tiles])
    axes.imshow(mosaic, extent=(-0.5, len(tiles[0]) - 0.5, len(tiles) - 0.5, -0.5), **COLOURS)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _layer_name(maps: dict[str, Any], key: str, index: int, separator: str) -> str:
    if key == "reads":
        return f"Layer {index + 1}"
    layer = index + maps["in_use"].count(None)
    return f"Layer {layer + 1}{separator}{maps['in_use'][layer]:.1f} in use"
