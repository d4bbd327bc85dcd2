"""The one way from a table's description to a prediction, for the commands, the functions and the regressor."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from np_lightning.errors import OutsideTraining, WarnedPositions, collecting_warnings
from np_lightning.models import KernelNP, NeuralProcess, PooledNP
from np_lightning.runtime.progress import progress_bar
from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.description import Description
from np_lightning.tables.tasks import Task
from np_lightning.tabular.conditioning import ConditionedBatch, ModelPredictive, Series, count_classes, split_outputs
from np_lightning.tabular.findings import SEASONALITY, SHIFTS, SLANT, SPECIAL_DAYS, Findings, as_assumptions
from np_lightning.tabular.limited import Limited
from np_lightning.tabular.predictive import Predictive, Tabulated, Wrapped
from np_lightning.tabular.series import MeanReverting, Recomposed
from np_lightning.tabular.slant import slant_of, turning
from np_lightning.tabular.transforms import AnyKnownLabel, Exponentiated, OnACircle
from np_lightning.timeseries.decomposition import Decomposition, decompose
from np_lightning.timeseries.stationary import Stationary

#: A batch's series times its context's size squared.
MAX_PAIRS = 60_000
#: Fewer values than this are predicted with no progress bar.
MIN_WITH_A_BAR = 2000
#: A warning names this many places.
MAX_PLACES = 5
NO_CONTEXT = "The context has no value to predict from, so those cells are empty."
ODD_LAST_ROW = (
    "A series' last row is far from those before it. It may be a new level or an odd value, such as an unfinished "
    "month, so a forecast allows for both. Leave the row out if it is odd."
)


class Place(NamedTuple):
    """In the table, of which the model has warned."""

    task: Task
    column: str | None = None
    row: int | None = None


class _Fitted(NamedTuple):
    """Some tasks, which the model has read together and without their seasons and level shifts."""

    tasks: list[Task]
    batch: ConditionedBatch | None  # None if they have nothing that it can read
    decompositions: dict[tuple[int, int], Decomposition]  # by task and output


class Predictor:
    """A model with a table. One task is read once. Of many, each prediction reads a few at a time."""

    def __init__(self, model: NeuralProcess, description: Description, title: str = "Predicting") -> None:
        self.model, self.description, self.title = model, description, title
        self.warned: dict[str, list[Place]] = defaultdict(list)  # by cause, until ``warn`` is called
        self._fitted: _Fitted | None = None
        self.findings: Findings = {}

    @property
    def predicts_new_tasks(self) -> bool:
        """Whether it has learned what a task is like before any of its rows is seen."""
        return isinstance(self.model, PooledNP) and self.description.is_trained_on and not self._proportional

    @property
    def _proportional(self) -> list[str]:
        """The outputs that the model reads as shares of their task's size."""
        units = self.model.units if isinstance(self.model, PooledNP) else None
        return list(compress(self.description.columns.y, units and units.y_proportional or []))

    def of_task(self, task: Task) -> "Predictor":
        """For draws or a covariance. Its warnings and its findings count as this one's."""
        own = Predictor(self.model, self.description.with_tasks({task: self.description.tasks[task]}))
        own.warned, own.findings = self.warned, self.findings
        return own

    def predict(
        self,
        inputs: pd.DataFrame,
        rows: Mapping[Task, np.ndarray] | None = None,
        shares: Sequence[float] = (),
        keep_logs: bool = False,
    ) -> Predictive:
        """At typed inputs.

        Args:
            rows: The positions of each task's targets, which have every input. By default all are of the only task.
            shares: The quantiles that will be asked for. Of many tasks nothing but those and the moments is kept.
            keep_logs: Leave an output on its log scale, if it has one.
        """
        rows = dict.fromkeys(self.description.tasks, np.arange(len(inputs))) if rows is None else rows
        return self.on_the_models_scale(inputs, rows, shares, partial(self.in_own_units, keep_logs=keep_logs))

    def on_the_models_scale(
        self,
        inputs: pd.DataFrame,
        rows: Mapping[Task, np.ndarray],
        shares: Sequence[float] = (),
        then: Callable[[Predictive], Predictive] = Wrapped,
    ) -> Predictive:
        """``then`` comes before a new label's versions are mixed."""
        description, own = self.description, np.arange(len(inputs))
        new, relabelled = description.encoding.with_known_labels(inputs)
        versions = np.tile(own, (max(1, len(relabelled)), 1))
        versions[:, new] = len(own) + np.arange(len(versions) * len(new)).reshape(len(versions), -1)
        x = np.concatenate([description.encode(each) for each in (inputs, *relabelled)])
        if relabelled:
            rows = {task: np.unique(versions[:, each]) for task, each in rows.items()}

        if list(rows) == list(description.tasks) and len(rows) == 1:
            predictive = self._predictive(self.fit(), x, list(rows.values()), shares)
        else:
            shape = len(x), len(description.columns.y)
            predictive = Tabulated.gathered(self._in_batches(x, rows, shares), shape, shares, count_classes(self.model))
        return AnyKnownLabel(then(predictive), versions) if relabelled else then(predictive)

    def in_own_units(self, predictive: Predictive, keep_logs: bool = False) -> Predictive:
        """From the scale of ``Description.points``."""
        description, names = self.description, self.description.columns.y
        logged = [output for output, name in enumerate(names) if name in description.logged]
        if logged and not keep_logs:
            predictive = Exponentiated(predictive, logged)
        if description.angles:
            predictive = OnACircle(predictive, {names.index(name): start for name, start in description.angles.items()})
        limits = {names.index(name): own for name, own in description.limits.items() if own.bind}
        for output in limits.keys() & logged:
            if keep_logs or limits[output].low <= 0 and limits[output].high == np.inf:
                del limits[output]
        return Limited(predictive, limits) if limits else predictive

    def fit(self) -> _Fitted:
        """Of a table with one task, once."""
        self._fitted = self._fitted or self._fit(list(self.description.tasks))
        return self._fitted

    def _fit(self, tasks: list[Task]) -> _Fitted:
        description, series, found = self.description, [], {}
        for number, task in enumerate(tasks):
            if task not in description.tasks:  # one point at which nothing is observed stands for no points
                x, y = np.zeros((1, len(description.encoding.sources))), np.full((1, self.model.dim_y), np.nan)
                series.append(Series(number, list(range(y.shape[1])), np.arange(1), x, y))
                continue
            x, y = description.points(task)
            for output, column in enumerate(y.T):
                seen = ~np.isnan(column)
                if description.time and (parts := decompose(x[seen], column[seen], description.time)):
                    found[number, output], column[seen] = parts, parts.removed(x[seen], column[seen])
                    self._note_parts(parts, task, output, description.tasks[task][seen])
            series += [self._turned(each, task) for each in split_outputs(self.model, x, y, number)]
        with collecting_warnings() as warned:
            fitted = _Fitted(tasks, ConditionedBatch(self._reader, series) if series else None, found)
        self._note(fitted, warned)
        return fitted

    @cached_property
    def _reader(self) -> NeuralProcess:
        """The model, which looks for no season along a coordinate, and for none at all if the user says so."""
        description = self.description
        if not isinstance(self.model, KernelNP):
            return self.model
        every = range(len(description.encoding.sources))
        return self.model.without_periods_along(every if description.stated.has_no_seasons else description.map_axes)

    def _turned(self, series: Series, task: Task) -> Series:
        description, axes = self.description, self.description.map_axes
        if not (axes and description.coordinates and isinstance(self.model, KernelNP) and len(series.outputs) == 1):
            return series
        aspect = description.coordinates.aspect
        if (angle := slant_of(series.x[:, axes] * [1, aspect], series.y[:, 0])) is None:
            return series
        words = f"{(90 - np.degrees(angle)) % 180:.0f}° east of north"
        self.findings[SLANT, description.columns.y[series.outputs[0]], task] = words
        return series._replace(turning=turning(angle, axes, aspect, series.x.shape[1]))

    def _predictive(
        self, fitted: _Fitted, x: np.ndarray, rows: list[np.ndarray], shares: Sequence[float]
    ) -> Predictive:
        names, classes = self.description.columns.y, count_classes(self.model)
        predictive: Predictive = Tabulated.gathered([], (len(x), len(names)), shares, classes)
        if fitted.batch:
            with collecting_warnings() as warned:
                predictive = ModelPredictive(fitted.batch, x, rows, len(names), shares)
            self._note(fitted, warned)
        for number, output in np.argwhere(np.isnan(predictive.mean[[own[0] for own in rows]])):
            self.warned[NO_CONTEXT].append(Place(fitted.tasks[number], names[output]))
        if (time := self.description.time) and (stationary := self._stationary(fitted, x[:, time.axis], rows)):
            predictive = MeanReverting(predictive, x[:, time.axis], rows, stationary)
        return Recomposed(predictive, x, rows, fitted.decompositions) if fitted.decompositions else predictive

    def _stationary(self, fitted: _Fitted, t: np.ndarray, rows: list[np.ndarray]) -> dict[tuple[int, int], Stationary]:
        """By task and output, of the series that are forecast and may return to one level."""
        time, found = self.description.time, {}
        if fitted.batch and time and time.periods is not None and self.description.is_one_series:
            for series in fitted.batch.series:
                if t[rows[series.task]].max() > (times := series.x[:, time.axis]).max():
                    for output, y in zip(series.outputs, series.y.T, strict=True):
                        found[series.task, output] = Stationary.of(times[~np.isnan(y)], y[~np.isnan(y)])
        return {key: each for key, each in found.items() if each}

    def _note_parts(self, parts: Decomposition, task: Task, output: int, rows: np.ndarray) -> None:
        name, stated = self.description.columns.y[output], self.description.stated.holidays
        shifts = [self.description.place(rows[each.row]) for each in parts.shifts if not each.is_last]
        days = [each.name for each in parts.events[bool(stated) :]]
        words = {
            SEASONALITY: parts.seasons and parts.in_words(),
            SPECIAL_DAYS: ", ".join(days),
            SHIFTS: ", ".join(shifts),
        }
        self.findings |= {(topic, name, task): each for topic, each in words.items() if each}
        for row in (rows[each.row] for each in parts.shifts if each.is_last):
            self.warned[ODD_LAST_ROW].append(Place(task, name, int(row)))

    def _in_batches(
        self, x: np.ndarray, rows: Mapping[Task, np.ndarray], shares: Sequence[float]
    ) -> Iterator[tuple[np.ndarray, Predictive]]:
        """The sizes in a batch lie within a factor of two."""
        sizes, alike = {task: len(self.description.tasks.get(task, ())) for task in rows}, defaultdict(list)
        for task in sorted(rows, key=sizes.__getitem__):
            alike[sizes[task].bit_length(), len(rows[task]).bit_length()].append(task)
        total, outputs = sum(map(len, rows.values())), len(self.description.columns.y)
        with progress_bar(self.title, total, "row", enabled=total * outputs >= MIN_WITH_A_BAR) as bar:
            for group in alike.values():
                size = max(1, MAX_PAIRS // (outputs * max(sizes[group[-1]], 16) ** 2))
                for tasks in (group[start : start + size] for start in range(0, len(group), size)):
                    own = np.concatenate([rows[task] for task in tasks])
                    within = np.split(np.arange(len(own)), np.cumsum([len(rows[task]) for task in tasks[:-1]]))
                    yield own, self._predictive(self._fit(tasks), x[own], within, shares)
                    bar.update(len(own))

    def _note(self, fitted: _Fitted, warned: WarnedPositions) -> None:
        columns, sources = self.description.columns, self.description.encoding.sources
        for cause, positions in fitted.batch.in_the_tasks_terms(warned).items() if fitted.batch else ():
            for at in positions:
                task = fitted.tasks[at["task"]]
                column = columns.x[sources[at["input"]]] if "input" in at else None
                column = columns.y[at["output"]] if "output" in at else column
                row = int(self.description.tasks[task][at["point"]]) if "point" in at else None
                self.warned[cause].append(Place(task, column, row))

    def warn(self) -> None:
        """Once for each cause that the model has given since the last call, naming where."""
        for cause, places in filter(lambda each: each[1], self.warned.items()):
            names = [name for name in map(self._name_of, dict.fromkeys(places)) if name]
            if len(names) > MAX_PLACES:
                names[MAX_PLACES:] = [f"and {len(names) - MAX_PLACES:,} more"]
            warnings.warn(f"{cause} See {'; '.join(names)}." if names else cause, OutsideTraining, stacklevel=3)
        self.warned.clear()

    def _name_of(self, place: Place) -> str:
        words = [f"task '{', '.join(place.task)}'"] * bool(place.task) + [f"column '{place.column}'"] * bool(
            place.column
        )
        return ", ".join(words if place.row is None else [*words, self.description.place(place.row)])

    @property
    def assumptions(self) -> list[Assumption]:
        """The description's, and what was found in the tasks that have been read so far."""
        finding = "varies in proportion to its task's size, as it did in training."
        override = "Train with another --model to lift that."
        of_sizes = [Assumption("task sizes", f"'{name}' {finding}", override) for name in self._proportional]
        return [*self.description.assumptions, *of_sizes, *as_assumptions(self.findings, len(self.description.tasks))]
