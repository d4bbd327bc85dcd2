"""Pictures of a model's predictions, drawn from the plain arrays of a DataModule's ``preview``."""

import io
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from np_lightning.storage.files import write_bytes

MODEL_COLOUR, EXACT_COLOUR = "tab:blue", "0.25"
UNOBSERVED_RGB = (0.15, 0.3, 0.7)


def draw_preview(preview: dict[str, Any]) -> Figure:
    return {"curves": _draw_curves, "images": _draw_images, "wheel": _draw_wheels}[preview["kind"]](preview["examples"])


def literal(text: str) -> str:
    """A user's text, in which matplotlib would take $ for the start of mathematics."""
    return text.replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    write_bytes(path, figure_bytes(figure, path.suffix[1:].lower() or "png"))


def figure_bytes(figure: Figure, file_format: str) -> bytes:
    content = io.BytesIO()
    # Publishers refuse Type 3 fonts, and without a date the same figure is the same file.
    options: dict[str, Any] = {"metadata": {"CreationDate": None}} if file_format == "pdf" else {}
    if lacking := _add_fallback_fonts(figure):
        warnings.warn(
            f"No installed font has the characters {lacking[:20]}, so the picture shows boxes for them. "
            "Install one that does, such as Noto Sans CJK.",
            stacklevel=2,
        )
    with rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
        figure.savefig(content, format=file_format, dpi=110, **options)
    return content.getvalue()


def _add_fallback_fonts(figure: Figure) -> str:
    """Gives its texts the installed fonts that have what the usual one lacks. Returns the characters that none has."""
    texts = figure.findobj(Text)
    signs = {sign for text in texts for sign in text.get_text() if sign.isprintable()}
    lacking = _not_in(font_manager.findfont(font_manager.FontProperties()), signs)
    if not lacking:
        return ""
    for file in sorted(font_manager.findSystemFonts()):  # matplotlib's own list misses fonts that came after it
        with suppress(OSError, RuntimeError):  # a font that FreeType cannot scale
            if (rest := _not_in(file, lacking)) != lacking:
                font_manager.fontManager.addfont(file)
                lacking, family = rest, font_manager.get_font(file).family_name
                for text in texts:
                    text.set_fontfamily([*text.get_fontfamily(), family])
    return "".join(sorted(lacking))


def _not_in(font_file: str, signs: set[str]) -> set[str]:
    font = FT2Font(font_file)
    return {sign for sign in signs if not font.get_char_index(ord(sign))}


def draw_band(
    axes: Axes, x: Any, mean: Any, std: Any, colour: Any = MODEL_COLOUR, label: str = "model ± 2 std"
) -> None:
    mean, std = np.asarray(mean), np.asarray(std)
    axes.plot(x, mean, color=colour, label=label)
    axes.fill_between(x, mean - 2 * std, mean + 2 * std, color=colour, alpha=0.25, linewidth=0)


def draw_curve(axes: Axes, curve: dict[str, Any], colour: Any = MODEL_COLOUR) -> None:
    draw_band(axes, curve["x"], curve["mean"], curve["std"], colour)
    if "exact_mean" in curve:
        mean, std = np.asarray(curve["exact_mean"]), np.asarray(curve["exact_std"])
        axes.plot(curve["x"], mean, "--", color=EXACT_COLOUR, linewidth=1, label="exact GP ± 2 std")
        axes.plot(curve["x"], np.stack([mean - 2 * std, mean + 2 * std], 1), ":", color=EXACT_COLOUR, linewidth=1)
    if "truth" in curve:
        axes.plot(curve["x"], curve["truth"], color="black", linewidth=0.9, label="true function")
    if "xt" in curve:
        axes.scatter(curve["xt"], curve["yt"], s=18, marker="x", color="tab:red", zorder=3, label="held out")
    axes.scatter(curve["xc"], curve["yc"], s=14, color="black", zorder=3, label="context")
    x_name, y_name = curve.get("axes", "xy")
    axes.set(xlabel=literal(x_name), ylabel=literal(y_name))


def _draw_curves(curves: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(4 * len(curves), 3.3), layout="constrained")
    for axes, curve in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        draw_curve(axes, curve)
        axes.set_title(f"{len(curve['xc'])} context points")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def image_panels(example: dict[str, Any]) -> dict[str, np.ndarray]:
    """Image, context and completion as [H, W, 3] in [0, 1], and the std as [H, W]."""
    image, mean = (np.asarray(example[name]).clip(0, 1) * np.ones(3) for name in ("image", "mean"))
    context = np.where(np.asarray(example["observed"], dtype=bool)[..., None], image, UNOBSERVED_RGB)
    return {"image": image, "context": context, "completion": mean, "std": np.asarray(example["std"])}


def show_image(axes: Axes, pixels: np.ndarray, largest_std: float) -> Any:
    axes.set(xticks=[], yticks=[])
    return axes.imshow(pixels, cmap="magma", vmin=0, vmax=largest_std, interpolation="nearest")


def _draw_images(examples: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(1.5 * len(examples) + 1.2, 6.2), layout="constrained")
    grid = figure.subplots(4, len(examples), squeeze=False)
    largest_std = max(np.max(example["std"]) for example in examples)
    for column, example in zip(grid.T, examples, strict=True):
        column[0].set_title(f"{example['split']}, {np.sum(example['observed'])} px", fontsize=10)
        for axes, first, (name, pixels) in zip(column, grid[:, 0], image_panels(example).items(), strict=True):
            shown = show_image(axes, pixels, largest_std)
            first.set_ylabel(name)
    figure.colorbar(shown, ax=grid[-1].tolist(), label="std")
    return figure


def _draw_wheels(wheels: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(3.4 * len(wheels) + 1, 3.3), layout="constrained")
    row = figure.subplots(1, len(wheels), squeeze=False)[0]
    angle = np.linspace(0, 2 * np.pi, 200)
    for axes, wheel in zip(row, wheels, strict=True):
        x, y = np.asarray(wheel["x"]).T
        shown = axes.scatter(x, y, c=wheel["best_reward"], s=22, marker="s", vmin=0, vmax=50)
        axes.plot(wheel["delta"] * np.cos(angle), wheel["delta"] * np.sin(angle), "r--", linewidth=1)
        axes.set(title=f"δ = {wheel['delta']} (dashed)", xlabel="x₁", ylabel="x₂", aspect="equal")
    figure.colorbar(shown, ax=row.tolist(), label="highest predicted reward")
    return figure
