"""For each task that the paper's figures leave out, its models' pictures, one above another."""

from functools import partial

from matplotlib.figure import Figure

from np_lightning.drawing import draw_into, preview_size
from np_lightning.report.paper.tables import paper_tasks
from np_lightning.report.rows import Results, Row, meanings
from np_lightning.report.scores import over_seeds
from np_lightning.report.style import Drawing
from np_lightning.report.tasks import ScoredTask

MAX_MODELS = 6
#: In inches. A wider figure would print with tiny text.
MIN_WIDTH, MAX_WIDTH, TITLE_HEIGHT = 6.5, 9, 0.4


def prediction_figures(results: Results) -> dict[str, Drawing]:
    figures = {}
    for task in results.tasks:
        rows = [row for row in results.rows("test", task) if row.first["preview"]]
        if rows and task not in paper_tasks(results):
            shown = sorted(rows, key=partial(_precedence, task))[:MAX_MODELS]
            share = f", by {len(shown)} of its {len(rows)} models" if len(shown) < len(rows) else ""
            title, caption = (
                f"Predictions on {task.title}{share}",
                "Held-out examples, which are the same for any model.",
            )
            figures[f"task_{task.slug}_predictions"] = Drawing(title, caption, partial(_stacked, shown))
    return figures


def _precedence(task: ScoredTask, row: Row) -> tuple[bool, float]:
    """A user's own models come first, and then the best."""
    return row.model["packaged"], -over_seeds(row, "scores", task.splits[0], "log_likelihood").mean


def _stacked(rows: list[Row], _: Results) -> Figure:
    sizes = [preview_size(row.first["preview"]) for row in rows]
    heights = [height * min(1, MAX_WIDTH / width) + TITLE_HEIGHT for width, height in sizes]
    width = min(max(MIN_WIDTH, *(width for width, _ in sizes)), MAX_WIDTH)
    figure = Figure(figsize=(width, sum(heights)), layout="constrained")
    for part, row in zip(figure.subfigures(len(rows), squeeze=False, height_ratios=heights).flat, rows, strict=True):
        draw_into(part, row.first["preview"])
        part.suptitle(row.marked_label, fontweight="bold")
    if marks := meanings("".join(row.marks for row in rows)):
        figure.supxlabel("\n".join(marks), fontsize=8)
    return figure
