"""What the pictures of a table share: the layout of panels, and their axes."""

import math
from collections.abc import Callable, Sequence
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from np_lightning.storage.figures import literal
from np_lightning.tables.columns import is_discrete
from np_lightning.tables.description import Description
from np_lightning.tables.writing import as_text

Panel = Callable[[Axes], None]


def laid_out(panels: Sequence[Panel], across: int, title: str, height: float = 3.4) -> Figure:
    """With one legend for all. ``height`` is a panel's, in inches."""
    down = max(1, math.ceil(len(panels) / across))
    figure = Figure(figsize=(max(4.5 * across, 7), height * down + 0.6), layout="constrained")
    figure.suptitle(literal(title))
    for number, panel in enumerate(panels, start=1):
        panel(figure.add_subplot(down, across, number))
    entries = {label: handle for a in figure.axes for handle, label in zip(*a.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False)
    return figure


def label_axes(axes: Axes, description: Description, x: str, y: str, title: str, note: str = "") -> None:
    lines = [fill(line, 56, max_lines=4) for line in (title, note) if line]
    axes.set(xlabel=literal(f"{x}, in hours" if description.inputs[x].dtype.kind == "m" else x), ylabel=literal(y))
    axes.set_title(literal("\n".join(lines)), fontsize=9 if note else 11)
    for name, set_scale in ((x, axes.set_xscale), (y, axes.set_yscale)):
        if name in description.logged:
            set_scale("log")
    if description.inputs[x].dtype.kind == "M":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.tick_params("x", labelrotation=30 * is_discrete(description.inputs[x]))


def placed(values: pd.Series) -> np.ndarray:
    """For an axis. Times are shown as their own zone's clocks show them, and durations in hours."""
    if is_discrete(values):
        return as_text(values).map(literal).to_numpy(str)
    if values.dtype.kind == "m":
        return values.dt.total_seconds().to_numpy() / 3600
    return (values.dt.tz_localize(None) if values.dtype.kind == "M" else values).to_numpy()
