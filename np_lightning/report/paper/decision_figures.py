"""Figures of the wheel bandit and of Bayesian optimisation."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge

from np_lightning.drawing import draw_band
from np_lightning.report.budgets import by_budget
from np_lightning.report.common_settings import common_settings, without
from np_lightning.report.labels import qualified, rollout_size
from np_lightning.report.paper.decision_tables import SEARCH_KINDS, references_of, with_references
from np_lightning.report.paper.published import few
from np_lightning.report.rows import Results, Row
from np_lightning.report.scores import trained_for
from np_lightning.report.style import Drawing, colour_of, finished, line_style, panels
from np_lightning.report.tasks import KERNEL_NAMES
from np_lightning.storage.figures import literal

STRATEGY_DELTAS = ("0.7", "0.9", "0.99")
STAGES = {"initial": "first step", "eventual": "last step"}


def strategies(results: Results) -> Figure | None:
    """A stripe for each policy, which is dark where it gambles."""
    rows = results.rows("bandit")
    if not rows:
        return None
    shared = [delta for delta in rows[0].first["results"] if all(delta in row.first["results"] for row in rows)]
    deltas = [delta for delta in shared if delta in STRATEGY_DELTAS] or shared[:2]
    if not deltas:
        return None
    figure, grid = panels(2, len(deltas), (2.6, 0.2 * len(rows) + 0.4), sharex=True, sharey=True)
    for line, (stage, moment) in zip(grid, STAGES.items(), strict=True):
        for axes, delta in zip(line, deltas, strict=True):
            gambles = [
                np.mean([record["results"][delta][stage]["gambles"] for record in row.records], axis=0) for row in rows
            ]
            shown = axes.imshow(gambles, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=(0, 1, len(rows), 0))
            axes.hlines(range(1, len(rows)), 0, 1, color="white", linewidth=2)
            axes.axvline(float(delta), color="tab:orange", label="δ: the best policy gambles only beyond it")
            axes.set_title(f"δ = {delta}, {moment}", fontsize=9)
    grid[0, 0].set_yticks(np.arange(len(rows)) + 0.5, [row.marked_label for row in rows])
    grid[0, 0].set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    grid[-1, len(deltas) // 2].set_xlabel("distance from the centre")
    figure.colorbar(shown, ax=grid.ravel().tolist(), label="share of risky arms", shrink=0.7)
    return finished(figure, rows)


def bandit_regrets(results: Results) -> Figure | None:
    """A line of panels for each table of the wheel, with the references that played its runs."""
    groups = [few(group.rows) for group in by_budget(results.rows("bandit"), "wheel")]
    if not groups:
        return None
    deltas = sorted({delta for rows in groups for row in rows for delta in row.first["results"]}, key=float)
    figure, (disks, *lines) = panels(1 + len(groups), len(deltas), (1.8, 1.7), height_ratios=[1] + [3] * len(groups))
    for disk, delta in zip(disks, deltas, strict=True):
        for quadrant in range(4):
            disk.add_patch(Wedge((0, 0), 1, 90 * quadrant, 90 * quadrant + 90, color=str(0.15 * quadrant), linewidth=0))
        disk.add_patch(Circle((0, 0), float(delta), color="0.9", linewidth=0))
        disk.set(title=f"δ = {delta}", xlim=(-1, 1), ylim=(-1, 1), aspect="equal")
        disk.set_axis_off()
    for line, rows in zip(lines, groups, strict=True):
        shared = common_settings(rows)
        shown = [without(row, shared)._replace(marks="") for row in rows + references_of(rows)]
        for (axes, delta), row in product(zip(line, deltas, strict=True), shown):
            if found := [record["results"][delta]["curve"] for record in row.records if delta in record["results"]]:
                _draw_mean(axes, found[0]["step"], found, row, shown)
        marks = "".join(dict.fromkeys(mark for row in rows for mark in row.marks))
        about = f"{trained_for(rows)} Played {rollout_size(rows[0].first['rollout'])}. {marks}".strip()
        line[0].set_title(" ", fontsize=9)  # which keeps the room for a text that spans the line
        title = literal(qualified(about, list(shared.values())))
        line[0].text(0, 1.05, title, transform=line[0].transAxes, fontsize=9, in_layout=False)
        line[0].set_ylabel("cumulative regret")
    for axes in lines[-1]:
        axes.set_xlabel("step")
    return finished(figure, [row for rows in groups for row in rows])


def _draw_mean(axes: Axes, steps: Any, curves: list[dict[str, Any]], row: Row, beside: list[Row]) -> None:
    """Of each seed's curve, with a band of the standard error over its runs."""
    mean, std = (np.mean([each[part] for each in curves], axis=0) for part in ("mean", "std"))
    error, style = std / np.sqrt(row.first["rollout"]["runs"]), line_style(row, beside)
    axes.plot(steps, mean, linewidth=1.2, **style)
    axes.fill_between(steps, mean - error, mean + error, color=style["color"], alpha=0.2, linewidth=0)


def bo_walkthrough(results: Results) -> Figure | None:
    rows = results.rows("bo")
    if not rows:
        return None
    row = next((row for family in ("ISANP", "ISANP-2") for row in rows if row.family == family), rows[0])
    example = next(iter(row.first["results"].values()))["example"]
    figure, grid = panels(2, len(example["frames"]), (2, 1.4), sharex=True, sharey="row", height_ratios=[2, 1])
    for (belief, acquisition), frame in zip(grid.T, example["frames"], strict=True):
        belief.plot(example["x"], example["objective"], color="0.4", linewidth=1, label="objective")
        draw_band(
            belief, example["x"], frame["mean"], frame["std"], colour_of(row), f"{row.marked_label}, mean and ± 2 std"
        )
        belief.scatter(frame["xc"], frame["yc"], s=14, color="black", zorder=3, label="evaluated")
        belief.set_title(f"Step {frame['step']}")
        acquisition.plot(example["x"], np.exp(np.subtract(frame["log_ei"], max(frame["log_ei"]))), color=colour_of(row))
        acquisition.axvline(frame["next"], color="black", linestyle="--", label="next point")
        acquisition.set_xlabel("x")
    grid[0, 0].set_ylabel("y")
    grid[1, 0].set_ylabel("relative EI")
    return finished(figure, [row])


def bo_regrets(results: Results) -> Figure | None:
    rows = with_references(results, "bo", few(results.rows("bo")))
    if not rows:
        return None
    kernels = [kernel for kernel in KERNEL_NAMES if any(kernel in row.first["results"] for row in rows)]
    figure, grid = panels(2, len(kernels), (2.8, 2.3), sharex=True)
    for column, kernel in zip(grid.T, kernels, strict=True):
        for axes, part in zip(column, ("mean", "std"), strict=True):
            for row in rows:
                if found := [record["results"][kernel][part] for record in row.records if kernel in record["results"]]:
                    axes.plot(np.mean(found, axis=0), **line_style(row, rows))
            axes.set_yscale("symlog", linthresh=0.01)
            axes.yaxis.set_major_formatter("{x:g}")
            axes.set_ylim(0, None)
        column[0].set_title(KERNEL_NAMES[kernel])
        column[1].set_xlabel("step")
    grid[0, 0].set_ylabel("simple regret, mean")
    grid[1, 0].set_ylabel("simple regret, std")
    return finished(figure, rows)


def function_regrets(results: Results) -> Figure | None:
    """A line of panels for each dimension."""
    shown = {kind: with_references(results, kind, few(results.rows(kind))) for kind in SEARCH_KINDS}
    shown = {kind: rows for kind, rows in shown.items() if rows}
    if not shown:
        return None
    most_functions = max(len(rows[0].first["results"]) for rows in shown.values())
    figure, grid = panels(len(shown), most_functions, (1.8, 1.9), sharex=True)
    for line, (kind, rows) in zip(grid, shown.items(), strict=True):
        for axes, function in zip(line, rows[0].first["results"], strict=False):
            for row in rows:
                found = [record["results"][function] for record in row.records]
                _draw_mean(axes, range(len(found[0]["mean"])), found, row, rows)
            axes.set_title(f"{function}, {SEARCH_KINDS[kind]}", fontsize=10)
            axes.set_ylim(0, None)
        line[0].set_ylabel("simple regret")
    for axes in grid[-1]:
        axes.set_xlabel("step")
    return finished(figure, [row for rows in shown.values() for row in rows])


FIGURES = {
    "figure5": Drawing(
        "Initial and eventual strategies on the wheel",
        "How often a policy pulls a risky arm at each distance from the centre, after its first step and its last.",
        strategies,
    ),
    "figure6": Drawing(
        "Cumulative regret on the wheel",
        "The right risky arm pays 50 on the dark rim. Lines are means over the runs, and bands ± one standard error.",
        bandit_regrets,
    ),
    "figure7": Drawing(
        "Bayesian optimisation, step by step",
        "One search for a minimum. Above, the prediction. Below, the expected improvement (EI) as a share of its "
        "largest value, where the next point is evaluated.",
        bo_walkthrough,
    ),
    "figure8": Drawing(
        "Regret of Bayesian optimisation",
        "The lowest value found so far, less the objective's minimum: its mean and std over the objectives. The axes "
        "are logarithmic above 0.01. A model may evaluate a point again, as in the paper, unless its label says not. "
        "Random search and the fitted GP never do.",
        bo_regrets,
    ),
    "bo_functions": Drawing(
        "Regret on test functions",
        "The lowest value found so far, less the minimum. Lines are means over runs, and bands ± one standard error.",
        function_regrets,
    ),
}
