"""The picture that ``predict --plot`` draws."""

import math

import numpy as np
from matplotlib.figure import Figure

from np_lightning.integrations.files import Context, Targets, as_dates
from np_lightning.plots import MODEL_COLOUR, literal

MOST_PANELS, MOST_POINTS = 12, 5000


def draw_predictions(context: Context, targets: Targets, predicted: dict[str, np.ndarray], interval: float) -> Figure:
    """A panel for each task and output: a band for one input, and a map of the mean over the first two for more."""
    columns = context.columns
    panels = [(task, output) for task in targets.rows for output in range(len(columns.y))]
    shown, across = max(1, min(len(panels), MOST_PANELS)), max(1, min(len(panels), 3))
    down = math.ceil(shown / across)
    figure = Figure(figsize=(max(4.5 * across, 7), 3.2 * down + 0.6), layout="constrained")
    figure.suptitle(f"The first {shown} of {len(panels):,} curves" if shown < len(panels) else "")

    def along(x: np.ndarray, axis: int) -> np.ndarray:
        return as_dates(x[:, axis]) if columns.x[axis] in context.file.dates else x[:, axis]

    for number, (task, output) in enumerate(panels[:shown], start=1):
        axes = figure.add_subplot(down, across, number)
        xc, yc = context.points[task]
        rows = targets.rows[task][np.argsort(targets.x[targets.rows[task], 0], kind="stable")]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_POINTS)).astype(int)]
        x, (mean, _, lower, upper) = targets.x[rows], (part[rows, output] for part in predicted.values())
        if len(columns.x) == 1:
            axes.plot(along(x, 0), mean, ".-" if len(rows) < 30 else "-", color=MODEL_COLOUR, label="mean")
            axes.fill_between(
                along(x, 0), lower, upper, color=MODEL_COLOUR, alpha=0.25, label=f"{100 * interval:g}% interval"
            )
            axes.scatter(along(xc, 0), yc[:, output], s=10, color="black", zorder=3, label="context")
            axes.set_ylabel(literal(columns.y[output]))
        else:
            figure.colorbar(
                axes.scatter(along(x, 0), along(x, 1), c=mean, marker="s"), label=literal(f"{columns.y[output]}, mean")
            )
            axes.scatter(along(xc, 0), along(xc, 1), s=14, color="white", edgecolor="black", label="context")
            axes.set_ylabel(literal(columns.x[1]))
        axes.set(title=literal(", ".join(task)), xlabel=literal(columns.x[0]))
        axes.tick_params("x", labelrotation=30 if columns.x[0] in context.file.dates else 0)
        if number == 1:
            figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
