"""The picture that ``predict --plot`` draws."""

import copy
import math
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from np_lightning.data.drawing import MODEL_COLOUR
from np_lightning.models import NeuralProcess
from np_lightning.storage.figures import literal
from np_lightning.tables import steps
from np_lightning.tables.columns import is_discrete
from np_lightning.tables.places import coordinates_in
from np_lightning.tables.tasks import Task
from np_lightning.tables.writing import as_text
from np_lightning.tabular.check import MODEL, Check
from np_lightning.tabular.context import Context
from np_lightning.tabular.maps import Map
from np_lightning.tabular.panels import Panel, label_axes, laid_out, placed
from np_lightning.tabular.problems import Problem, marginals
from np_lightning.tabular.targets import Targets

MAX_PANELS, MAX_POINTS = 12, 5000
POINTS_ALONG, RECENT_SPANS = 100, 3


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
    title states, and maps of the mean and the std where the targets allow. Coordinates get the maps alone.
    """
    has_coordinates = coordinates_in(context.inputs) is not None
    is_a_line = len(context.columns.x) == 1 and not is_discrete(context.inputs.iloc[:, 0])
    tasks = targets.rows if targets and targets.rows else context.rows
    curves = [(task, output) for task in tasks for output in range(len(context.columns.y))]
    panels: list[Panel] = []
    shown, sheet = 0, None
    while shown < len(curves) and len(panels) < MAX_PANELS:
        curve, shown = _Curve(context, *curves[shown], interval), shown + 1
        if not targets or predicted is None or not targets.rows:
            panels += curve.along_each_input(model)
        elif is_a_line and targets.known is None:
            panels.append(partial(curve.at_targets, targets, predicted))
            if recent := curve.before_a_short_forecast(targets):
                panels.append(partial(recent.at_targets, targets, predicted))
        elif (own := Map(context, targets.inputs.iloc[tasks[curve.task]])).can_be_drawn():
            sheet = own
            panels += curve.on_maps(sheet, predicted[:, tasks[curve.task]])
            if not has_coordinates:
                panels += curve.along_each_input(model)
        else:
            panels += curve.along_each_input(model)
    if check:
        panels += [partial(_draw_check, check, *each) for each in enumerate(context.columns.y)]

    title = f"The first {shown} of {len(curves):,} {'maps' if sheet else 'curves'}" if shown < len(curves) else ""
    if has_coordinates and targets and targets.rows and not sheet:
        title = f"{title}\nFor a map, pass --targets with one row for each place".strip()
    across = max(1, min(len(panels), 2 if len(panels) == 4 else 4 if sheet else 3))
    return laid_out(panels, across, title, sheet.height()) if sheet else laid_out(panels, across, title)


class _Curve:
    """One output of one task."""

    def __init__(self, context: Context, task: Task, output: int, interval: float) -> None:
        self.context, self.task, self.output, self.interval = context, task, output, interval
        self.inputs = context.inputs.iloc[context.rows[task]]
        self.observed = context.outputs.iloc[context.rows[task], output]

    def at_targets(self, targets: Targets, predicted: np.ndarray, axes: Axes) -> None:
        rows = targets.rows[self.task][np.argsort(targets.x[targets.rows[self.task], 0], kind="stable")]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_POINTS)).astype(int)]
        ((name, x),) = targets.inputs.iloc[rows].items()
        self._band(name, x, predicted[:, rows, self.output], "", axes)

    def on_maps(self, sheet: Map, predicted: np.ndarray) -> list[Panel]:
        mean, std, *_ = predicted[..., self.output]
        name, seen = ", ".join([*self.task, self.observed.name]), self.observed.notna()
        return [
            partial(sheet.mean, f"{name}, mean", mean, self.inputs[seen], self.observed[seen]),
            partial(sheet.std, f"{name}, std", std, self.inputs[seen]),
        ]

    def before_a_short_forecast(self, targets: Targets) -> "_Curve | None":
        """The context's end alone, where the whole would leave the forecast too small to see."""
        x, ahead = self.context.points(self.task)[0], targets.x[targets.rows[self.task]]
        is_recent = x[:, 0] >= x.max() - RECENT_SPANS * (ahead.max() - x.max())
        if ahead.min() <= x.max() or is_recent.mean() > 0.5:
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
            axes.vlines(placed(x), lower, upper, color=MODEL_COLOUR, alpha=0.25, linewidth=12)
            axes.plot(placed(x), mean, "_", color=MODEL_COLOUR, markersize=12, markeredgewidth=2)
        else:
            axes.plot(placed(x), mean, ".-" if len(x) < 30 else "-", color=MODEL_COLOUR, label="mean", zorder=4)
            axes.fill_between(placed(x), lower, upper, color=MODEL_COLOUR, alpha=0.25, label=band)
        some = slice(None, None, math.ceil(len(self.inputs) / MAX_POINTS))
        style: dict = {"color": "0.6" if held else "black", "s": 10 if len(self.inputs) < 200 else 2}
        style["label"] = "context, at any value of the other inputs" if held else "context"
        axes.scatter(placed(self.inputs[name].iloc[some]), self.observed.iloc[some], zorder=3, **style)
        label_axes(axes, self.context, name, self.observed.name, ", ".join(self.task), held and f"at {held}")


def _draw_check(check: Check, output: int, name: str, axes: Axes) -> None:
    some = slice(None, None, math.ceil(len(check.truth) / MAX_POINTS))
    truth, (mean, _, lower, upper) = check.truth[some, output], check.predicted[MODEL][:, some, output]
    axes.vlines(truth, lower, upper, color="tab:orange", alpha=0.35, linewidth=1)
    axes.scatter(truth, mean, s=10, color="tab:orange", zorder=3, label="held out, with its interval")
    ends = [np.nanmin(truth), np.nanmax(truth)] if np.isfinite(truth).any() else []
    axes.plot(ends, ends, color="black", linewidth=0.8)
    axes.set(xlabel=literal(f"{name}, observed"), ylabel=literal(f"{name}, predicted"), title="Held out")
