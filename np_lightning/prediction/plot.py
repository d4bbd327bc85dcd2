"""The picture that ``predict --plot`` draws."""

import copy
import math
from collections.abc import Callable
from functools import partial
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from np_lightning.models import NeuralProcess
from np_lightning.plots import MODEL_COLOUR, literal
from np_lightning.prediction.check import MODEL, Check
from np_lightning.prediction.context import Context
from np_lightning.prediction.problems import Problem, marginals
from np_lightning.prediction.targets import Targets
from np_lightning.tables import steps
from np_lightning.tables.columns import is_discrete
from np_lightning.tables.tasks import Task
from np_lightning.tables.writing import as_text

MOST_PANELS, MOST_POINTS = 12, 5000
POINTS_ALONG, RECENT_SPANS = 100, 3

Panel = Callable[[Axes], None]


def draw_predictions(
    model: NeuralProcess,
    context: Context,
    interval: float,
    targets: Targets | None = None,
    predicted: np.ndarray | None = None,
    check: Check | None = None,
) -> Figure:
    """Panels for each task and output, and for each output of a ``check``.

    One input gets a band through the targets. Several get a panel each, with the others held at the values that its
    title states. Two also get a map of the targets' means.
    """
    names, are_continuous = context.columns.x, not any(is_discrete(c) for _, c in context.inputs.items())
    curves = [(task, output) for task in (targets or context).rows for output in range(len(context.columns.y))]
    panels: list[Panel] = []
    shown = 0
    while shown < len(curves) and len(panels) < MOST_PANELS:
        curve, shown = _Curve(context, *curves[shown], interval), shown + 1
        if not (targets and are_continuous and len(names) == 1):
            panels += curve.along_each_input(model)
        if targets and predicted is not None and are_continuous and len(names) <= 2:
            panels.append(partial(curve.at_targets, targets, predicted))
            if recent := curve.before_a_short_forecast(targets):
                panels.append(partial(recent.at_targets, targets, predicted))
    if check:
        panels += [partial(_draw_check, check, *each) for each in enumerate(context.columns.y)]

    across = max(1, min(len(panels), 2 if len(panels) == 4 else 3))
    down = max(1, math.ceil(len(panels) / across))
    figure = Figure(figsize=(max(4.5 * across, 7), 3.4 * down + 0.6), layout="constrained")
    figure.suptitle(f"The first {shown} of {len(curves):,} curves" if shown < len(curves) else "")
    for number, panel in enumerate(panels, start=1):
        panel(figure.add_subplot(down, across, number))
    entries = {label: handle for a in figure.axes for handle, label in zip(*a.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False)
    return figure


class _Curve:
    """One output of one task."""

    def __init__(self, context: Context, task: Task, output: int, interval: float) -> None:
        self.context, self.task, self.output, self.interval = context, task, output, interval
        self.inputs = context.inputs.iloc[context.rows[task]]
        self.observed = context.outputs.iloc[context.rows[task], output]

    def at_targets(self, targets: Targets, predicted: np.ndarray, axes: Axes) -> None:
        rows = targets.rows[self.task][np.argsort(targets.x[targets.rows[self.task], 0], kind="stable")]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_POINTS)).astype(int)]
        x = [column for _, column in targets.inputs.iloc[rows].items()]
        parts, (first, *others) = predicted[:, rows, self.output], self.inputs
        if not others:
            self._band(first, x[0], parts, "", axes)
            return
        shown = axes.scatter(_placed(x[0]), _placed(x[1]), c=parts[0], marker="s")
        axes.figure.colorbar(shown, label=literal(f"{self.observed.name}, mean"))
        axes.scatter(
            _placed(self.inputs[first]), _placed(self.inputs[others[0]]), s=14, color="white", edgecolor="black"
        )
        self._label(axes, first, others[0], "")

    def before_a_short_forecast(self, targets: Targets) -> "_Curve | None":
        """The context's end alone, where the whole would leave the forecast too small to see."""
        x, ahead = self.context.points(self.task)[0], targets.x[targets.rows[self.task]]
        is_recent = x[:, 0] >= x.max() - RECENT_SPANS * (ahead.max() - x.max())
        if x.shape[1] > 1 or ahead.min() <= x.max() or is_recent.mean() > 0.5:
            return None
        recent = copy.copy(self)
        recent.inputs, recent.observed = self.inputs[is_recent], self.observed[is_recent]
        return recent

    def along_each_input(self, model: NeuralProcess) -> list[Panel]:
        """The others are held at their median, or at their most common category."""
        usual = {
            name: column.mode()[:1] if is_discrete(column) else column.sort_values()[(len(column) - 1) // 2 :][:1]
            for name, column in self.inputs.reset_index(drop=True).items()
        }
        sweeps = {name: steps.across(c, POINTS_ALONG, name in self.context.logged) for name, c in self.inputs.items()}
        frames = [
            pd.DataFrame(
                {n: sweep if n == name else one.repeat(len(sweep)).reset_index(drop=True) for n, one in usual.items()}
            )
            for name, sweep in sweeps.items()
        ]
        xc, yc = self.context.points(self.task)
        problem = Problem(xc, yc, self.context.encoding(pd.concat(frames)))
        (found,), _ = marginals(model, [problem], self.context.clock, self.interval)
        parts = np.split(
            self.context.in_own_units(found, self.interval)[..., self.output],
            np.cumsum([len(f) for f in frames]),
            axis=1,
        )
        stated = {name: as_text(one).iloc[0].removesuffix(".0") for name, one in usual.items()}
        return [
            partial(self._band, name, sweep, own, ", ".join(f"{n}={v}" for n, v in stated.items() if n != name))
            for (name, sweep), own in zip(sweeps.items(), parts, strict=False)
        ]

    def _band(self, name: str, x: pd.Series, parts: np.ndarray, held: str, axes: Axes) -> None:
        (mean, _, lower, upper), band = parts, f"{100 * self.interval:g}% interval"
        if is_discrete(x):
            axes.vlines(_placed(x), lower, upper, color=MODEL_COLOUR, alpha=0.25, linewidth=12)
            axes.plot(_placed(x), mean, "_", color=MODEL_COLOUR, markersize=12, markeredgewidth=2)
        else:
            axes.plot(_placed(x), mean, ".-" if len(x) < 30 else "-", color=MODEL_COLOUR, label="mean", zorder=4)
            axes.fill_between(_placed(x), lower, upper, color=MODEL_COLOUR, alpha=0.25, label=band)
        some = slice(None, None, math.ceil(len(self.inputs) / MOST_POINTS))
        style: dict = {"color": "0.6" if held else "black", "s": 10 if len(self.inputs) < 200 else 2}
        style["label"] = "context, at any value of the other inputs" if held else "context"
        axes.scatter(_placed(self.inputs[name].iloc[some]), self.observed.iloc[some], zorder=3, **style)
        self._label(axes, name, self.observed.name, held and f"at {held}")

    def _label(self, axes: Axes, x: str, y: str, note: str) -> None:
        title = "\n".join(fill(line, 56, max_lines=4) for line in (", ".join(self.task), note) if line)
        axes.set(xlabel=literal(x), ylabel=literal(y))
        axes.set_title(literal(title), fontsize=9 if note else 11)
        for name, set_scale in ((x, axes.set_xscale), (y, axes.set_yscale)):
            if name in self.context.logged:
                set_scale("log")
        axes.tick_params("x", labelrotation=0 if self.inputs[x].dtype.kind == "f" else 30)


def _placed(values: pd.Series) -> np.ndarray:
    """For an axis. Times are shown as their own zone's clocks show them."""
    if is_discrete(values):
        return as_text(values).map(literal).to_numpy(str)
    return (values.dt.tz_localize(None) if values.dtype.kind == "M" else values).to_numpy()


def _draw_check(check: Check, output: int, name: str, axes: Axes) -> None:
    some = slice(None, None, math.ceil(len(check.truth) / MOST_POINTS))
    truth, (mean, _, lower, upper) = check.truth[some, output], check.predicted[MODEL][:, some, output]
    axes.vlines(truth, lower, upper, color="tab:orange", alpha=0.35, linewidth=1)
    axes.scatter(truth, mean, s=10, color="tab:orange", zorder=3, label="held out, with its interval")
    ends = [np.nanmin(truth), np.nanmax(truth)] if np.isfinite(truth).any() else []
    axes.plot(ends, ends, color="black", linewidth=0.8)
    axes.set(xlabel=literal(f"{name}, observed"), ylabel=literal(f"{name}, predicted"), title="Held out")
