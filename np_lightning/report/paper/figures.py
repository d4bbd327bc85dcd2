"""Figures of predictions, of the ablation, and of time and memory."""

import math
from collections import Counter
from functools import partial
from itertools import product
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from np_lightning.drawing import draw_curve, image_panels, image_title, show_image
from np_lightning.report.common_settings import common_settings, without
from np_lightning.report.labels import qualified
from np_lightning.report.paper.published import ABLATED, few, in_paper
from np_lightning.report.rows import Results, Row
from np_lightning.report.scores import over_seeds
from np_lightning.report.style import Drawing, colour_of, finished, line_style, own_labels, panels
from np_lightning.report.tasks import ScoredTask
from np_lightning.storage.figures import literal

PHASE_NAMES = {
    "train": "Training step",
    "condition": "Conditioning",
    "query": "Query",
    "uncached_query": "Uncached query",
}


def completions(results: Results, tasks: tuple[str, ...]) -> Figure | None:
    """For the first of the tasks that has results."""
    by_task = (results.rows("test", task) for task in results.benchmarks(*tasks))
    pictured = ([row for row in rows if row.first["preview"]] for rows in by_task)
    if not (rows := few(next(filter(None, pictured), []))):
        return None
    examples = [[image_panels(each) for each in row.first["preview"]["examples"]] for row in rows]
    labels, shared = own_labels(rows)
    lines = [(part, [each[part] for each in examples[0]]) for part in ("image", "context")]
    for label, model in zip(labels, examples, strict=True):
        lines += [
            (fill(label, 22), [each["completion"] for each in model]),
            ("its std", [each["std"] for each in model]),
        ]
    figure, grid = panels(len(lines), len(examples[0]), (0.7, 0.7))
    figure.set_layout_engine("compressed")  # the usual layout pushes the labels of square panels off the page
    largest_std = max(each["std"].max() for model in examples for each in model)
    for line, (label, pictures) in zip(grid, lines, strict=True):
        for axes, pixels in zip(line, pictures, strict=True):
            shown = show_image(axes, pixels, largest_std)
        line[0].set_ylabel(label, fontsize=9, rotation=0, ha="right", va="center")
    for axes, example in zip(grid[0], rows[0].first["preview"]["examples"], strict=True):
        axes.set_title(image_title(example).replace(", ", ",\n"), fontsize=9)
    figure.colorbar(shown, ax=grid.ravel().tolist(), label="std", shrink=0.4)
    figure.suptitle(literal(qualified(rows[0].first["source"]["name"], shared)), fontsize=10, wrap=True)
    return finished(figure, rows)


def curves(results: Results) -> Figure | None:
    """Of the benchmark, or else of the first other prior. A model shows its packaged run, where it has one."""
    tasks = [task for task in results.tasks if task.identity["key"] == "gp"]
    rows = [row for task in tasks[:1] for row in results.rows("test", task) if row.first["preview"]]
    rows = [row for row in rows if row.first["preview"]["kind"] == "curves"]
    as_packaged = {row.family for row in rows if not row.differences and in_paper(row)}
    rows = [row for row in rows if row.family not in as_packaged or (not row.differences and in_paper(row))]
    if not rows:
        return None
    lines = math.ceil(len(rows) / 4)  # as few as hold four panels each, filled evenly
    figure, grid = panels(lines, math.ceil(len(rows) / lines), (1.9, 1.55))
    labels, shared = own_labels(rows)
    figure.suptitle(literal(qualified("Each model's mean ± 2 std", shared)), fontsize=11, wrap=True)
    for axes, row, label in zip(grid.flat, rows, labels, strict=False):
        draw_curve(axes, row.first["preview"]["examples"][1], colour_of(row))
        axes.lines[0].set_label("_each model has its own colour")
        axes.set_title(fill(label, 24), fontsize=10)
    # One range for all panels, which a single wild model may overflow rather than flatten the others.
    limits = np.array([axes.get_ylim() for axes in grid.flat[: len(rows)]])
    usual = limits[np.ptp(limits, axis=1) <= 3 * np.median(np.ptp(limits, axis=1))]
    for index, axes in enumerate(grid.flat):
        axes.set(ylim=(usual.min(), usual.max()), visible=index < len(rows))
        axes.label_outer()
        if index + grid.shape[1] >= len(rows):  # no panel below it, though the last line may be short
            axes.set_xlabel("x")
            axes.tick_params(labelbottom=True)
    return finished(figure, rows)


def ablation(results: Results) -> Figure | None:
    """A line joins only runs that differ in nothing but their latents. TNP-D is shown where it trained alike."""
    if not (ablated := ablated_rows(results)):
        return None
    figure, grid = panels(1, len(ablated), (4.5, 3.2))
    shown: list[Row] = []
    for axes, (task, rows) in zip(grid.flat, ablated.items(), strict=True):
        split, common = task.splits[0], common_settings(rows)
        for family, training in product((*ABLATED, "TNP-D"), sorted(set(map(_training, rows)))):
            if not (own := [row for row in rows if (row.family, _training(row)) == (family, training)]):
                continue
            shown += own
            scores = [over_seeds(row, "scores", split, "log_likelihood") for row in own]
            style = {"color": colour_of(own[0]), "label": without(own[0], common)._replace(latents=None).marked_label}
            if family in ABLATED:
                means, spreads = [score.mean for score in scores], [score.spread or 0 for score in scores]
                axes.errorbar([row.latents for row in own], means, spreads, marker="o", **style)
            else:
                axes.axhline(scores[0].mean, **style)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.set_xticks(sorted({row.latents for row in rows if row.latents}))
        title = qualified(task.title_with(split), list(common.values()))
        axes.set(xlabel="latents", ylabel="log-likelihood per target", title=literal(title))
    return finished(figure, shown)


def ablated_rows(results: Results) -> dict[ScoredTask, list[Row]]:
    """Those that trained alike with a model at several sizes, of which the paper's tables lack one."""
    found = {}
    for task in results.tasks:
        rows = [row for row in results.rows("test", task) if row.family in (*ABLATED, "TNP-D")]
        sizes = Counter((row.family, _training(row)) for row in rows)
        if swept := {_training(row) for row in rows if not in_paper(row) and sizes[row.family, _training(row)] > 1}:
            found[task] = [row for row in rows if _training(row) in swept]
    return found


def _training(row: Row) -> tuple[int, tuple[str, ...]]:
    return row.first["run"].get("steps") or 0, tuple(row.differences.values())


def costs(results: Results) -> Figure | None:
    rows = results.rows("scaling")
    if not rows:
        return None
    figure, grid = panels(2, len(PHASE_NAMES), (2.2, 2.4), sharex=True, sharey="row")
    for (time, memory), (phase, title) in zip(grid.T, PHASE_NAMES.items(), strict=True):
        _draw_costs(time, rows, phase, "seconds")
        _draw_costs(memory, rows, phase, "megabytes")
        time.set_title(title)
        memory.set_xlabel("context points")
    grid[0, 0].set_ylabel("time, s")
    grid[1, 0].set_ylabel("peak memory, MB")
    return finished(figure, rows)


def _draw_costs(axes: Axes, rows: list[Row], phase: str, unit: str) -> None:
    for row in rows:
        axes.loglog(row.first["context_sizes"], row.first["results"][phase][unit], marker=".", **line_style(row, rows))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))


COMPLETIONS = "Test images, the pixels that a model is given (blue is unknown), and its mean and std for every pixel."
FIGURES = {
    "figure2": Drawing(
        "Completions of faces", COMPLETIONS, partial(completions, tasks=("celeba64", "celeba32", "celeba128"))
    ),
    "figure3": Drawing(
        "Predictions on a GP draw",
        "Each model's mean in colour, with a band of ± 2 std, from the same context. The exact GP knows the kernel.",
        curves,
    ),
    "figure4": Drawing("Completions of characters", COMPLETIONS, partial(completions, tasks=("emnist", "digits"))),
    "figure9a": Drawing(
        "Score against the number of latents",
        "A line joins runs that differ only in their latents. Bars, with several seeds, are the std over them.",
        ablation,
    ),
    "figure9bc": Drawing(
        "Time and memory against the context's size",
        "For one task and untrained weights. Memory is the most that tensors hold at once, beyond the weights, the "
        "inputs and, in a query, what conditioning has cached. An uncached query conditions again first.",
        costs,
    ),
}
