"""Pictures of a model's predictions, drawn from the plain arrays of a DataModule's ``preview``."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from PIL import Image

from np_lightning.errors import UsageError, counted
from np_lightning.storage.figures import DPI, figure_bytes, literal
from np_lightning.storage.pixels import packed, unpacked

MODEL_COLOUR, EXACT_COLOUR = "tab:blue", "0.25"
UNOBSERVED_RGB = (0.15, 0.3, 0.7)
#: Inches, by a preview's kind: the width of an example, the width beside them, and the height.
SIZES = {"curves": (4, 0, 3.3), "surfaces": (4, 0, 6.2), "images": (1.5, 1.2, 6.2), "wheel": (3.4, 1, 3.3)}


def as_recorded(preview: Any) -> dict[str, Any] | None:
    """What a DataModule's ``preview`` has returned, in the form that a record holds and ``draw_preview`` takes."""
    if isinstance(preview, Figure):
        picture = Image.open(io.BytesIO(figure_bytes(preview, "png"))).convert("RGB")
        if preview.canvas.manager:  # pyplot keeps every figure that it has made, and a run makes many
            from matplotlib import pyplot

            pyplot.close(preview)
        return {"kind": "figure", "examples": [packed(picture)]}
    if preview is not None and not isinstance(preview, dict):
        raise UsageError(f"preview must return a matplotlib Figure or None, got {type(preview).__name__}.")
    if not preview or preview["kind"] != "images":
        return preview
    examples = []
    for example in preview["examples"]:
        arrays = {name: np.clip(example[name], 0, 1) for name in ("image", "observed", "mean")}
        examples.append(example | {name: packed(array) for name, array in (arrays | {"std": example["std"]}).items()})
    return preview | {"examples": examples}


def draw_preview(preview: dict[str, Any]) -> Figure:
    figure = Figure(figsize=preview_size(preview), dpi=DPI, layout="constrained")
    if preview["kind"] == "figure":  # pixel for pixel
        figure.figimage(unpacked(preview["examples"][0]).round().astype(np.uint8))
    else:
        draw_into(figure, preview)
    return figure


def preview_size(preview: dict[str, Any]) -> tuple[float, float]:
    kind, examples = preview["kind"], preview["examples"]
    if kind == "figure":
        return examples[0]["shape"][1] / DPI, examples[0]["shape"][0] / DPI
    each, beside, height = SIZES[kind]
    if kind == "surfaces" and "width" not in examples[0]:
        height /= 2
    return each * len(examples) + beside, height


def draw_into(figure: Figure | SubFigure, preview: dict[str, Any]) -> None:
    kinds = {"curves": _draw_curves, "surfaces": _draw_surfaces, "images": _draw_images, "wheel": _draw_wheels}
    (kinds | {"figure": _draw_own_figure})[preview["kind"]](figure, preview["examples"])


def draw_band(
    axes: Axes, x: Any, mean: Any, std: Any, colour: Any = MODEL_COLOUR, label: str = "model, mean and ± 2 std"
) -> None:
    mean, std = np.asarray(mean), np.asarray(std)
    axes.plot(x, mean, color=colour, label=label)
    axes.fill_between(x, mean - 2 * std, mean + 2 * std, color=colour, alpha=0.25, linewidth=0)


def draw_curve(axes: Axes, curve: dict[str, Any], colour: Any = MODEL_COLOUR) -> None:
    if "std" in curve:
        draw_band(axes, curve["x"], curve["mean"], curve["std"], colour)
    else:
        axes.plot(curve["x"], curve["centre"], color=colour, label=curve["meaning"])
    if "low" in curve:
        band = {"color": colour, "alpha": 0.25, "linewidth": 0, "label": "90% interval"}
        axes.fill_between(curve["x"], curve["low"], curve["high"], **band)
    if "exact_mean" in curve:
        mean, std = np.asarray(curve["exact_mean"]), np.asarray(curve["exact_std"])
        axes.plot(curve["x"], mean, "--", color=EXACT_COLOUR, linewidth=1, label="exact GP, mean")
        axes.plot(curve["x"], mean - 2 * std, ":", color=EXACT_COLOUR, linewidth=1, label="exact GP, ± 2 std")
        axes.plot(curve["x"], mean + 2 * std, ":", color=EXACT_COLOUR, linewidth=1)
    if "truth" in curve:
        axes.plot(curve["x"], curve["truth"], color="black", linewidth=0.9, label="true function")
    if "xt" in curve:
        axes.scatter(curve["xt"], curve["yt"], s=18, marker="x", color="tab:red", zorder=3, label="held out")
    axes.scatter(curve["xc"], curve["yc"], s=14, color="black", zorder=3, label="context")
    x_name, y_name = curve.get("axes", "xy")
    axes.set(xlabel=literal(x_name), ylabel=literal(y_name))


def _draw_curves(figure: Figure | SubFigure, curves: list[dict[str, Any]]) -> None:
    for axes, curve in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        draw_curve(axes, curve)
        axes.set_title(counted(curve.get("context_size", len(curve["xc"])), "context points"))
    _add_legend(figure)


def _draw_surfaces(figure: Figure | SubFigure, surfaces: list[dict[str, Any]]) -> None:
    """A point has the colour of its true value, so one that stands out from the surface is a miss."""
    grid = figure.subplots(2 if "width" in surfaces[0] else 1, len(surfaces), squeeze=False)
    for column, surface in zip(grid.T, surfaces, strict=True):
        centre, (*inputs, output) = unpacked(surface["centre"]), map(literal, surface["axes"])
        values = np.concatenate([centre.flat, surface["yc"], surface["yt"]])
        colours = {"cmap": "viridis", "vmin": values.min(), "vmax": values.max()}
        placed = {"extent": surface["extent"], "origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        shown = column[0].imshow(centre, **placed, **colours)
        ticks = np.unique(values.round()) if surface["meaning"] == "likeliest class" else None
        figure.colorbar(shown, ax=column[0], label=f"{output}: {surface['meaning']}", ticks=ticks)
        points = {"s": 26, "clip_on": False, **colours}
        column[0].scatter(*surface["xt"], c=surface["yt"], marker="D", edgecolors="tab:red", label="held out", **points)
        column[0].scatter(*surface["xc"], c=surface["yc"], edgecolors="black", label="context", **points)
        column[0].set_title(counted(surface["context_size"], "context points"))
        if "width" in surface:
            shown = column[1].imshow(unpacked(surface["width"]), cmap="magma", vmin=0, **placed)
            figure.colorbar(shown, ax=column[1], label="90% interval's width")
            column[1].scatter(*surface["xc"], s=14, color="white", edgecolors="black", linewidths=0.6)
        for axes in column:
            axes.set(xlabel=inputs[0], ylabel=inputs[1], xlim=surface["extent"][:2], ylim=surface["extent"][2:])
    _add_legend(figure)


def _add_legend(figure: Figure | SubFigure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)


def _draw_own_figure(figure: Figure | SubFigure, pictures: list[dict[str, Any]]) -> None:
    axes = figure.subplots()
    axes.imshow(unpacked(pictures[0]).round().astype(np.uint8))
    axes.set_axis_off()


def image_panels(example: dict[str, Any]) -> dict[str, np.ndarray]:
    """Image, context and completion as [H, W, 3] in [0, 1], and the std as [H, W]."""
    image, mean = (unpacked(example[name]).clip(0, 1) * np.ones(3) for name in ("image", "mean"))
    context = np.where(unpacked(example["observed"])[..., None] > 0, image, UNOBSERVED_RGB)
    return {"image": image, "context": context, "completion": mean, "std": unpacked(example["std"])}


def image_title(example: dict[str, Any]) -> str:
    return f"{example['split']}, {np.count_nonzero(unpacked(example['observed']))} px"


def show_image(axes: Axes, pixels: np.ndarray, largest_std: float) -> Any:
    axes.set(xticks=[], yticks=[])
    return axes.imshow(pixels, cmap="magma", vmin=0, vmax=largest_std, interpolation="nearest")


def _draw_images(figure: Figure | SubFigure, examples: list[dict[str, Any]]) -> None:
    grid = figure.subplots(4, len(examples), squeeze=False)
    largest_std = max(unpacked(example["std"]).max() for example in examples)
    for column, example in zip(grid.T, examples, strict=True):
        column[0].set_title(image_title(example), fontsize=10)
        for axes, first, (name, pixels) in zip(column, grid[:, 0], image_panels(example).items(), strict=True):
            shown = show_image(axes, pixels, largest_std)
            first.set_ylabel(name)
    figure.colorbar(shown, ax=grid[-1].tolist(), label="std")


def _draw_wheels(figure: Figure | SubFigure, wheels: list[dict[str, Any]]) -> None:
    row = figure.subplots(1, len(wheels), squeeze=False)[0]
    angle = np.linspace(0, 2 * np.pi, 200)
    for axes, wheel in zip(row, wheels, strict=True):
        x, y = np.asarray(wheel["x"]).T
        shown = axes.scatter(x, y, c=wheel["best_reward"], s=22, marker="s", vmin=0, vmax=50)
        axes.plot(wheel["delta"] * np.cos(angle), wheel["delta"] * np.sin(angle), "r--", linewidth=1)
        axes.set(title=f"δ = {wheel['delta']} (dashed)", xlabel="x₁", ylabel="x₂", aspect="equal")
    figure.colorbar(shown, ax=row.tolist(), label="highest predicted reward")
