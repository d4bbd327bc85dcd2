"""All that is believed of a table. Predictions, horizons, gaps, maps, folds and searches all ask this."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.tables.angles import Circle, around_their_mean
from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.columns import is_discrete, kind_of
from np_lightning.tables.coordinates import Coordinates
from np_lightning.tables.encoding import Encoding, as_numbers
from np_lightning.tables.limits import Limits
from np_lightning.tables.reading import Table
from np_lightning.tables.stated import NONE, Stated, length_of
from np_lightning.tables.stations import Stations, stations_of
from np_lightning.tables.steps import Schedule, schedule_of
from np_lightning.tables.tasks import Task
from np_lightning.tables.typed_table import TypedTable

GOLDEN_RATIO = (5**0.5 - 1) / 2


class TimeAxis(NamedTuple):
    name: str
    axis: int = 0  # among the model's inputs
    holds_dates: bool = False  # which the model reads as days since 1970, in UTC
    zone: tzinfo | None = None  # whose wall clock they follow
    periods: tuple[float, ...] | None = ()  # of seasons that were stated. None means that it has no seasonality
    holidays: str | None = None  # the country whose holidays count


@dataclass(frozen=True, kw_only=True)
class Description(TypedTable):
    """``assumptions`` bear on every prediction. Those of the step and the stations come where they are used."""

    stated: Stated
    encoding: Encoding
    all_tasks: dict[Task, np.ndarray]  # the rows that have every input and some output
    tasks: dict[Task, np.ndarray]  # those to work on
    task_inputs: list[str]  # which have one value in each task
    coordinates: Coordinates | None
    longitude: Circle | None  # ``inputs`` has it unwrapped
    is_trained_on: bool  # whether the model has learned such a table, and so reads longitudes as they are written
    time: TimeAxis | None
    logged: Mapping[str, float]  # the columns on a log scale, and what is first added to each
    angles: Mapping[str, float] = field(default_factory=dict)  # outputs in degrees, and where their turn begins
    limits: Mapping[str, Limits] = field(default_factory=dict)

    @cached_property
    def used(self) -> np.ndarray:
        return np.concatenate(list(self.all_tasks.values()))

    @property
    def curve_inputs(self) -> list[str]:
        return [name for name in self.columns.x if name not in self.task_inputs]

    @property
    def is_one_series(self) -> bool:
        """Whether each task is a series along one input."""
        return self.time is not None and self.curve_inputs == [self.time.name]

    @property
    def map_axes(self) -> list[int]:
        """The coordinates' places among the model's inputs, if there are any."""
        names = [name for name in (self.coordinates or ())[:2] if name not in self.logged]
        return [self.encoding.sources.tolist().index(self.columns.x.index(name)) for name in names] * (len(names) == 2)

    def with_tasks(self, tasks: dict[Task, np.ndarray]) -> Self:
        """Such as one of its own, or the folds of a check. They share the numbers that the model reads."""
        other = replace(self, tasks=tasks)
        vars(other).update(x=self.x, y=self.y)
        return other

    def as_one_task(self) -> Self:
        whole: dict[Task, np.ndarray] = {(): self.used}
        return replace(self, columns=self.columns._replace(task=[]), all_tasks=whole, tasks=whole, task_inputs=[])

    def read_inputs(self, table: Table) -> pd.DataFrame:
        """Of targets, where labels, digits and longitudes mean what they mean here."""
        inputs = self.encoding.typed_alike(table)
        check_logged(table, inputs, self.logged)
        self.encoding.warn_of_new_labels(inputs)
        return self.longitude.unwrapped(inputs) if self.longitude else inputs

    def encode(self, inputs: pd.DataFrame) -> np.ndarray:
        """As the model reads them: [rows, dx], with NaN where one is missing."""
        if self.longitude:
            inputs = self.longitude.as_written(inputs) if self.is_trained_on else self.longitude.unwrapped(inputs)
        x = self.encoding(inputs)
        for name in set(self.logged).intersection(inputs):
            (axis,) = np.flatnonzero(self.encoding.sources == self.columns.x.index(name))
            with np.errstate(divide="ignore", invalid="ignore"):  # in rows that are not used
                x[:, axis] = np.log(x[:, axis] + self.logged[name])
        return x

    def points(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """As the model reads them: x [N, dx] and y [N, dy]."""
        x, y = self.x[self.tasks[task]], self.y[self.tasks[task]]
        for output in map(self.columns.y.index, self.angles):
            y[:, output] = around_their_mean(y[:, output])
        return x, y

    @cached_property
    def x(self) -> np.ndarray:
        return self.encode(self.inputs)

    @cached_property
    def y(self) -> np.ndarray:
        """Of every row. Readings below a detection limit are spread evenly under it, or they would seem noiseless."""
        y = self.outputs.to_numpy(dtype=float, copy=True)
        for output, name in enumerate(self.columns.y):
            below = np.flatnonzero(self.censored[name])
            y[below[np.lexsort(self.x[below].T)], output] *= 2 * ((0.5 + GOLDEN_RATIO * np.arange(len(below))) % 1)
            if name in self.logged:
                with np.errstate(divide="ignore", invalid="ignore"):
                    y[:, output] = np.log(y[:, output])
        return y

    @cached_property
    def stations(self) -> Stations | None:
        return stations_of(self, self.curve_inputs, self.stated.station)

    def schedule(self, times: pd.Series) -> Schedule | None:
        """Of one series. Many series often have the same times."""
        key = times.name, as_numbers(times).tobytes()
        if key not in self._schedules and self.stated.step != NONE:
            is_time, step = kind_of(times) != "numbers", self.stated.step
            self._schedules[key] = schedule_of(times, None if step is None else length_of(str(step), "--step", is_time))
        return self._schedules.get(key)

    @cached_property
    def _schedules(self) -> dict[tuple[object, bytes], Schedule | None]:
        return {}

    def about_steps(self, name: str, schedules: list[Schedule], absent: int) -> Assumption:
        """``absent`` counts the steps that have no row."""
        (words, count), *others = Counter(each.words for each in schedules).most_common()
        finding = f"'{name}' steps by {words}" + (f" in {count:,} of {len(schedules):,} series." if others else ".")
        overrides = ["--step gives another"] if self.stated.step is None else []
        if absent and self.stated.absent is None:
            finding += f" Steps with no row ({absent:,}) are unknown, and do not count as zero."
            overrides += ["--absent zero counts them as zero"] if name in self.columns.x else []
        return Assumption("step", finding, ", and ".join(overrides) + "." if overrides else "")


def check_logged(table: Table, frame: pd.DataFrame, logged: Mapping[str, float]) -> None:
    """Of typed columns, whose index holds positions in that table."""
    for name in frame.columns.intersection(list(logged)):
        if kind_of(frame[name]) != "numbers" or is_discrete(frame[name]):
            raise UsageError(f"--log needs numbers, and the column '{name}' holds others.")
        for row, value in frame[name][frame[name] + logged[name] <= 0].items():
            place = table.place(table.cells.index[row])
            raise UsageError(f"--log needs positive values, and {place} has {value:g} in the column '{name}'.")
