"""Figures of the wheel bandit and of Bayesian optimisation."""

from collections.abc import Callable
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge

from np_lightning.plots import draw_band
from np_lightning.report.paper.decision_tables import decision_rows
from np_lightning.report.rows import Results
from np_lightning.report.style import colour_of, finished, line_style, panels
from np_lightning.report.tasks import KERNEL_NAMES

STRATEGY_DELTAS = ("0.7", "0.9", "0.99")


def strategies(results: Results) -> Figure | None:
    rows = [row for row in decision_rows(results, "bandit") if row.label != "Always the quadrant's arm"]
    if not rows:
        return None
    shared = [delta for delta in rows[0].first["results"] if all(delta in row.first["results"] for row in rows)]
    deltas = [delta for delta in shared if delta in STRATEGY_DELTAS] or shared[:2]
    if not deltas:
        return None
    figure, grid = panels(len(rows), 2 * len(deltas), (2.7, 1.7), sharex=True, sharey=True)
    stages = [(delta, stage) for delta in deltas for stage in ("initial", "eventual")]
    for line, row in zip(grid, rows, strict=True):
        for axes, (delta, stage) in zip(line, stages, strict=True):
            gambles = np.mean([record["results"][delta][stage]["gambles"] for record in row.records], axis=0)
            axes.stairs(gambles, np.linspace(0, 1, len(gambles) + 1), fill=True, color=colour_of(row), alpha=0.6)
            axes.axvline(float(delta), color="black", linestyle="--", label="δ: the optimal strategy gambles beyond it")
            axes.set_title(fill(f"{row.marked_label}:", 44) + f"\n{stage}, δ = {delta}", fontsize=8)
        line[0].set(ylabel="share of risky arms", ylim=(0, 1.02))
    for axes in grid[-1]:
        axes.set_xlabel("distance from the centre")
    return finished(figure, rows)


def bandit_regrets(results: Results) -> Figure | None:
    rows = decision_rows(results, "bandit")
    if not rows:
        return None
    deltas = sorted({delta for row in rows for delta in row.first["results"]}, key=float)
    figure, grid = panels(2, len(deltas), (2.9, 2.2), height_ratios=[1, 2])
    for (disk, axes), delta in zip(grid.T, deltas, strict=True):
        for quadrant in range(4):
            disk.add_patch(Wedge((0, 0), 1, 90 * quadrant, 90 * quadrant + 90, color=str(0.15 * quadrant), linewidth=0))
        disk.add_patch(Circle((0, 0), float(delta), color="0.9", linewidth=0))
        disk.set(title=f"δ = {delta}: the rim pays 50", xlim=(-1, 1), ylim=(-1, 1), aspect="equal")
        disk.set_axis_off()
        for row in rows:
            if found := [record["results"][delta]["curve"] for record in row.records if delta in record["results"]]:
                axes.plot(
                    found[0]["step"], np.mean([curve["mean"] for curve in found], axis=0), **line_style(row, rows)
                )
        axes.set(xlabel="step", ylabel="cumulative regret")
    return finished(figure, rows)


def bo_walkthrough(results: Results) -> Figure | None:
    rows = results.rows("bo")
    if not rows:
        return None
    row = next((row for family in ("ISANP", "ISANP-2") for row in rows if row.family == family), rows[0])
    example = next(iter(row.first["results"].values()))["example"]
    figure, grid = panels(2, len(example["frames"]), (3.3, 2), sharex=True, sharey="row", height_ratios=[2, 1])
    for (belief, acquisition), frame in zip(grid.T, example["frames"], strict=True):
        belief.plot(example["x"], example["objective"], color="0.4", linewidth=1, label="objective")
        draw_band(belief, example["x"], frame["mean"], frame["std"], colour_of(row), f"{row.marked_label} ± 2 std")
        belief.scatter(frame["xc"], frame["yc"], s=14, color="black", zorder=3, label="evaluated")
        belief.set(title=f"Step {frame['step']}", ylabel="y")
        acquisition.plot(example["x"], np.exp(np.subtract(frame["log_ei"], max(frame["log_ei"]))), color=colour_of(row))
        acquisition.axvline(frame["next"], color="black", linestyle="--", label="next point")
        acquisition.set(xlabel="x", ylabel="EI / its maximum")
    return finished(figure, [row])


def bo_regrets(results: Results) -> Figure | None:
    rows = decision_rows(results, "bo")
    if not rows:
        return None
    kernels = [kernel for kernel in KERNEL_NAMES if any(kernel in row.first["results"] for row in rows)]
    figure, grid = panels(2, len(kernels), (4, 2.8), sharex=True)
    for column, kernel in zip(grid.T, kernels, strict=True):
        for axes, part in zip(column, ("mean", "std"), strict=True):
            for row in rows:
                if found := [record["results"][kernel][part] for record in row.records if kernel in record["results"]]:
                    axes.plot(np.mean(found, axis=0), **line_style(row, rows))
            axes.set_yscale("symlog", linthresh=0.01)
            axes.yaxis.set_major_formatter("{x:g}")
            axes.set(ylabel=f"simple regret, {part}", ylim=(0, None))
        column[0].set_title(KERNEL_NAMES[kernel])
        column[1].set_xlabel("step")
    return finished(figure, rows)


FIGURES: dict[str, tuple[str, Callable[[Results], Figure | None]]] = {
    "figure5": ("Figure 5. Initial and eventual strategies on the wheel", strategies),
    "figure6": ("Figure 6. Cumulative regret on the wheel", bandit_regrets),
    "figure7": ("Figure 7. Bayesian optimisation, step by step", bo_walkthrough),
    "figure8": ("Figure 8. Regret of Bayesian optimisation", bo_regrets),
}
