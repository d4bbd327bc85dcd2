"""The picture that ``predict --plot`` draws."""

import copy
import math
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from np_lightning.drawing import MODEL_COLOUR
from np_lightning.storage.figures import literal
from np_lightning.tables.columns import is_discrete
from np_lightning.tables.encoding import as_numbers
from np_lightning.tables.steps import across
from np_lightning.tables.tasks import Task
from np_lightning.tables.writing import as_text
from np_lightning.tabular.check import MODEL, Check
from np_lightning.tabular.maps import Map
from np_lightning.tabular.panels import Panel, label_axes, laid_out, placed
from np_lightning.tabular.predictive import ends_of
from np_lightning.tabular.predictor import Predictor
from np_lightning.tabular.results import Parts, parts_of
from np_lightning.tabular.targets import Targets

MAX_PANELS, MAX_POINTS = 12, 5000
POINTS_ALONG, RECENT_SPANS = 100, 3


def draw_predictions(
    predictor: Predictor,
    interval: float,
    targets: Targets | None = None,
    parts: Parts | None = None,
    check: Check | None = None,
) -> Figure:
    """Panels for each task and output, and for each output of a ``check``.

    A series gets a band through the targets. Several inputs get a panel each, with the others held at the values that
    its title states, and maps of the mean and the std where the targets allow. Coordinates get the maps alone.
    """
    description, quiet = predictor.description, Predictor(predictor.model, predictor.description)
    has_coordinates = description.coordinates is not None
    tasks = targets.rows if targets and targets.rows else description.tasks
    curves = [(task, output) for task in tasks for output in range(len(description.columns.y))]
    panels: list[Panel] = []
    shown, sheet = 0, None
    while shown < len(curves) and len(panels) < MAX_PANELS:
        curve, shown = _Curve(quiet, *curves[shown], interval), shown + 1
        if not targets or parts is None or not targets.rows:
            panels += curve.along_each_input()
            continue
        inputs = targets.inputs.iloc[tasks[curve.task]]
        predicted = np.stack([each[tasks[curve.task], curve.output] for each in parts.values()])
        if targets.known is None and (times := curve.times_of(inputs)) is not None:
            panels.append(partial(curve.at_times, times, predicted))
            if recent := curve.before_a_short_forecast(times):
                panels.append(partial(recent.at_times, times, predicted))
        elif (own := Map(description, inputs)).can_be_drawn():
            sheet = own
            panels += curve.on_maps(sheet, predicted) + ([] if has_coordinates else curve.along_each_input())
        else:
            panels += curve.along_each_input()
    if check:
        panels += [partial(_draw_check, check, *each) for each in enumerate(description.columns.y)]

    title = f"The first {shown} of {len(curves):,} {'maps' if sheet else 'curves'}" if shown < len(curves) else ""
    if has_coordinates and targets and targets.rows and not sheet:
        title = f"{title}\nFor a map, pass --targets with one row for each place".strip()
    width = max(1, min(len(panels), 2 if len(panels) == 4 else 4 if sheet else 3))
    return laid_out(panels, width, title, sheet.height()) if sheet else laid_out(panels, width, title)


class _Curve:
    """One output of one task."""

    def __init__(self, predictor: Predictor, task: Task, output: int, interval: float) -> None:
        self.predictor, self.description = predictor, predictor.description
        self.task, self.output, self.interval = task, output, interval
        rows = self.description.tasks.get(task, np.arange(0))
        self.inputs, self.observed = self.description.inputs.iloc[rows], self.description.outputs.iloc[rows, output]

    def times_of(self, targets: pd.DataFrame) -> pd.Series | None:
        """If they go on from a series: along its one input, or with one row for each date."""
        time = self.description.time
        if time and (self.description.is_one_series or time.holds_dates and targets[time.name].is_unique):
            return targets[time.name]
        return None

    def at_times(self, times: pd.Series, predicted: np.ndarray, axes: Axes) -> None:
        rows = np.argsort(as_numbers(times), kind="stable")
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_POINTS)).astype(int)]
        self._band(times.name, times.iloc[rows], predicted[:, rows], "", axes)

    def on_maps(self, sheet: Map, predicted: np.ndarray) -> list[Panel]:
        mean, std, *_ = predicted
        name, seen = ", ".join([*self.task, self.observed.name]), self.observed.notna()
        return [
            partial(sheet.mean, f"{name}, mean", mean, self.inputs[seen], self.observed[seen]),
            partial(sheet.std, f"{name}, std", std, self.inputs[seen]),
        ]

    def before_a_short_forecast(self, times: pd.Series) -> "_Curve | None":
        """The context's end alone, where the whole would leave the forecast too small to see."""
        x, ahead = as_numbers(self.inputs[times.name]), as_numbers(times)
        if not len(x):
            return None
        is_recent = x >= x.max() - RECENT_SPANS * (ahead.max() - x.max())
        if ahead.min() <= x.max() or is_recent.mean() > 0.5:
            return None
        recent = copy.copy(self)
        recent.inputs, recent.observed = self.inputs[is_recent], self.observed[is_recent]
        return recent

    def along_each_input(self) -> list[Panel]:
        """The others are held at their median, or at their most common category."""
        if self.inputs.empty:
            return []
        usual = {
            name: column.mode()[:1] if is_discrete(column) else column.sort_values()[(len(column) - 1) // 2 :][:1]
            for name, column in self.inputs.reset_index(drop=True).items()
        }
        sweeps = {
            name: across(self.inputs[name], POINTS_ALONG, name in self.description.logged)
            for name in self.description.curve_inputs
        }
        frames = [
            pd.DataFrame(
                {n: sweep if n == name else one.repeat(len(sweep)).reset_index(drop=True) for n, one in usual.items()}
            )
            for name, sweep in sweeps.items()
        ]
        inputs, ends = pd.concat(frames), ends_of(self.interval)
        found = parts_of(self.predictor.predict(inputs, {self.task: np.arange(len(inputs))}, ends), ends)
        parts = np.split(np.stack(list(found.values()))[..., self.output], np.cumsum([len(f) for f in frames]), axis=1)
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
        some = slice(None, None, 1 + len(self.inputs) // MAX_POINTS)
        style: dict = {"color": "0.6" if held else "black", "s": 10 if len(self.inputs) < 200 else 2}
        style["label"] = "context, at any value of the other inputs" if held else "context"
        axes.scatter(placed(self.inputs[name].iloc[some]), self.observed.iloc[some], zorder=3, **style)
        label_axes(axes, self.description, name, self.observed.name, ", ".join(self.task), held and f"at {held}")


def _draw_check(check: Check, output: int, name: str, axes: Axes) -> None:
    some = slice(None, None, math.ceil(len(check.truth) / MAX_POINTS))
    truth, (mean, lower, upper) = check.truth[some, output], check.predicted[MODEL][:, some, output]
    axes.vlines(truth, lower, upper, color="tab:orange", alpha=0.35, linewidth=1)
    axes.scatter(truth, mean, s=10, color="tab:orange", zorder=3, label="held out, with its interval")
    ends = [np.nanmin(truth), np.nanmax(truth)] if np.isfinite(truth).any() else []
    axes.plot(ends, ends, color="black", linewidth=0.8)
    axes.set(xlabel=literal(f"{name}, observed"), ylabel=literal(f"{name}, predicted"), title="Held out")
