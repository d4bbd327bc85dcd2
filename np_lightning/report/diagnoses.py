"""Tables and figures of ``diagnose``."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.scale import SymmetricalLogScale
from matplotlib.ticker import FormatStrFormatter

from np_lightning.evaluation.diagnostics import LEVELS
from np_lightning.report.formats import Cell, ReportTable, Score
from np_lightning.report.rows import SHORT_TEST, Results, Row
from np_lightning.report.scores import over_seeds
from np_lightning.report.style import Drawing, finished, line_style, panels
from np_lightning.report.tasks import KERNEL_NAMES, ScoredTask
from np_lightning.storage.figures import literal

#: By part: what varies, and how a column names its value.
VARIED = {
    "shift": ("the shift of the inputs", "By {}"),
    "width": ("the width of the inputs' range, at a constant density", "{} times"),
    "context": ("the number of context points", "{} points"),
}
SHOWN_LEVELS = (0.05, 0.25, 0.75, 0.95)
FEWER_TASKS = "These tasks are only the start of the test set, so their scores compare only with each other."
AGAINST = "Higher is better. Where a model fails, the axis is logarithmic far below the best score."
CALIBRATION = "A calibrated model lies on zero. Intervals that are too wide put a line below zero on the left."
JOINT = "The score of each target by itself, and of all together, each given those before it."
#: A figure's axis is linear this far below the best score. Beyond that it is logarithmic, to hold a model that fails.
DEPTH = 4.0
#: Room above the best score, for its marker.
HEADROOM = 0.3


def diagnosis_tables(results: Results) -> Iterator[ReportTable]:
    for task in results.diagnosed:
        rows, name = results.rows("diagnose", task), f"diagnose_{task.slug}"
        where = _first_split(task)
        for part, (varied, column) in VARIED.items():
            keys = sorted({key for row in rows for key in row.first["results"][part]}, key=float)
            body: list[list[Cell]] = [
                [label, *(_score(row, part, key, who) for key in keys)] for label, row, who in _lines(rows) if keys
            ]
            title = f"{where}: log-likelihood per target against {varied}"
            header = ["Model", *map(column.format, keys)]
            # A figure shows it on the page.
            yield ReportTable(f"{name}_{part}", title, header, body, [_marginals(rows)], on_page=False, models=rows)

        body = []
        for label, row, who in _calibrated(rows):
            score = partial(over_seeds, row, "results", "calibration", who)
            body.append([label, score("crps", decimals=4), *(score("below", LEVELS.index(p)) for p in SHOWN_LEVELS)])
        header = ["Model", "CRPS", *(f"Below the {level:.0%} quantile" for level in SHOWN_LEVELS)]
        yield ReportTable(f"{name}_calibration", f"{where}: CRPS and calibration", header, body, models=rows)

        splits = list(rows[0].first["results"]["joint"])
        header = ["Model", *(KERNEL_NAMES.get(split, split) for split in splits)]
        title = f"{task.title}: joint log-likelihood per target"
        yield ReportTable(f"{name}_joint", title, header, _joint_lines(rows, splits), [FEWER_TASKS], models=rows)


def diagnosis_figures(results: Results) -> dict[str, Drawing]:
    figures = {}
    for task in results.diagnosed:
        name, where = f"diagnose_{task.slug}", _first_split(task)
        for part, (varied, _) in VARIED.items():
            title = f"{where}: the score against {varied}"
            figures[f"{name}_{part}"] = Drawing(title, AGAINST, partial(_against, task, part))
        figures[f"{name}_calibration"] = Drawing(f"{where}: calibration", CALIBRATION, partial(_calibration, task))
        figures[f"{name}_joint"] = Drawing(f"{where}: marginal and joint scores", JOINT, partial(_joint, task))
    return figures


def _joint_lines(rows: list[Row], splits: list[str]) -> list[list[Cell]]:
    """Each model's joint scores, and the exact GP's on the same tasks."""
    lines: list[list[Cell]] = []
    exact: dict[int, list[Cell]] = {}
    for row in rows:
        found = [row.first["results"]["joint"][split] for split in splits]
        count, label = found[0]["tasks"], row.label if row.joint else f"{row.label}, autoregressive"
        lines.append([f"{label}, {count:,} tasks", *(over_seeds(row, "results", "joint", s, "model") for s in splits)])
        if "exact" in found[0]:
            exact[count] = [f"Exact GP, {count:,} tasks", *(Score(each["exact"]) for each in found)]
    return lines + list(exact.values())


def _first_split(task: ScoredTask) -> str:
    return task.title_with(next(iter(task.records[0]["results"]["joint"])))


def _lines(rows: list[Row]) -> list[tuple[str, Row, str]]:
    """Each model, then the exact answer once for each size of test."""
    exact = {}
    for row in rows:
        if "exact" in row.first["results"]["calibration"]:
            marks = SHORT_TEST if row.first["shortened_test"] else ""
            exact[row.first["rollout"]["batches"]] = Row("Exact GP", [row.first], {}, marks)
    labels = {count: f"Exact GP, {count} batches" if len(exact) > 1 else "Exact GP" for count in exact}
    return [(row.label, row, "model") for row in rows] + [(labels[n], row, "exact") for n, row in exact.items()]


def _calibrated(rows: list[Row]) -> list[tuple[str, Row, str]]:
    """A model of classes has no quantiles to calibrate."""
    return [(label, row, who) for label, row, who in _lines(rows) if who in row.first["results"]["calibration"]]


def _score(row: Row, part: str, key: str, who: str) -> Cell:
    known = all(key in record["results"][part] for record in row.records)
    return over_seeds(row, "results", part, key, who) if known else ""


def _marginals(rows: list[Row]) -> str:
    return "Joint models are scored by their marginals." if any(row.joint for row in rows) else ""


def _against(task: ScoredTask, part: str, results: Results) -> Figure | None:
    rows = [row for row in results.rows("diagnose", task) if row.first["results"][part]]
    if not rows:
        return None
    figure, ((axes,),) = panels(1, 1, (7, 3.2))
    # The scale comes before any limit is set, or the margins are those of a linear axis.
    axes.set_xscale(SymmetricalLogScale(axes.xaxis, linthresh=1, linscale=0.5) if part == "shift" else "log")
    for (_, row, who), marker in zip(_lines(rows), cycle("osD^v<>")):  # which tell apart lines that coincide
        keys = [key for key in row.first["results"][part] if _score(row, part, key, who)]
        scores = [over_seeds(row, "results", part, key, who).mean for key in keys]
        axes.plot(list(map(float, keys)), scores, marker=marker, fillstyle="none", **line_style(row, rows))
    low, high = axes.dataLim.intervaly
    if high - low > 2 * DEPTH:
        axes.set_yscale("symlog", linthresh=max(abs(high + HEADROOM), abs(high - DEPTH)), linscale=3)
        axes.set_yticks([*range(math.ceil(high - DEPTH), math.floor(high) + 1), *(-(10**n) for n in range(1, 9))])
        axes.set_ylim(1.3 * low, high + HEADROOM)
        axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xticks(sorted({float(key) for row in rows for key in row.first["results"][part]}))
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.set(xlabel=VARIED[part][0], ylabel="log-likelihood per target", title=literal(_first_split(task)))
    return finished(figure, rows)


def _calibration(task: ScoredTask, results: Results) -> Figure | None:
    rows = results.rows("diagnose", task)
    if not _calibrated(rows):
        return None
    figure, ((axes,),) = panels(1, 1, (7, 3.2))
    for _, row, who in _calibrated(rows):
        below = np.mean([record["results"]["calibration"][who]["below"] for record in row.records], axis=0)
        axes.plot(LEVELS, below - LEVELS, **line_style(row, rows))
    axes.axhline(0, color="0.7", linewidth=0.8)
    axes.set(xlabel="a quantile's level", ylabel="share of targets below it, less the level")
    return finished(figure, rows)


def _joint(task: ScoredTask, results: Results) -> Figure:
    rows, (figure, ((axes,),)) = results.rows("diagnose", task), panels(1, 1, (7, 3.2))
    for _, row, who in _lines(rows):
        split, unshifted = next(iter(row.first["results"]["joint"])), _score(row, "shift", "0", who)
        joint = over_seeds(row, "results", "joint", split, who).mean
        axes.plot(
            ["marginal", "joint"], [getattr(unshifted, "mean", np.nan), joint], marker="o", **line_style(row, rows)
        )
    axes.set(ylabel="log-likelihood per target")
    return finished(figure, rows)
