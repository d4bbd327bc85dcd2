"""``suggest --explore``: the places whose readings would most reduce the variance over a region."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from np_lightning.errors import Doubts, UsageError, gathering_doubts
from np_lightning.models import NeuralProcess
from np_lightning.tables.places import is_network, place_numbers
from np_lightning.tabular.conditioning import ConditionedBatch, split_outputs
from np_lightning.tabular.context import Context
from np_lightning.tabular.maps import Map
from np_lightning.tabular.panels import Panel, laid_out
from np_lightning.tabular.problems import in_problem
from np_lightning.tabular.proposals.region import Region, spread_evenly
from np_lightning.tabular.proposals.variance import Belief, Reading

#: Tasks times outputs, and places: the memory goes as the one times the square of the other.
MAX_SERIES, MAX_PLACES = 16, 1000
MAX_DRAWN, DRAWN_AT_ONCE = 5000, 250


class Exploration:
    """Each choice is the best addition to those before it. Every task and output counts alike, whatever its scale."""

    def __init__(self, model: NeuralProcess, context: Context, region: Region, count: int) -> None:
        self.context, self.region = context, region
        self.tasks = self._some_tasks()
        self.stations = self._stations()
        self.readings: list[Reading] = []
        rows = spread_evenly(region.sites.x, MAX_PLACES)
        sites = region.sites.x[rows]
        is_taken = _is_among(sites, context.encoding(context.inputs.dropna().drop_duplicates()))
        if (free := (~is_taken).sum()) < count:
            raise UsageError(f"Only {free} places with no sensor are left to choose from, and --count is {count}.")
        places = region.places.x[spread_evenly(region.places.x, MAX_PLACES)]
        beliefs = self._read(model, sites, sites if np.array_equal(sites, places) else places)

        chosen: list[int] = []
        own = self._average([each.variance[:, each.sites] for each in beliefs])
        left = [self._average([each.variance[:, each.region] for each in beliefs]).mean(axis=0)]
        for _ in range(count):
            gains = np.sum([each.gains() for each in beliefs], axis=0)
            chosen.append(int(np.where(is_taken, -1, gains).argmax()))
            is_taken[chosen[-1]] = True
            for each in beliefs:
                each.add_sensor(chosen[-1])
            left.append(self._average([each.variance[:, each.region] for each in beliefs]).mean(axis=0))
        self.chosen = region.sites.select(rows[chosen])
        #: Root mean squares: at each choice today [count, dy], and over the region with 0 to ``count`` of them.
        self.own_std, self.region_std = np.sqrt(own[chosen]), np.sqrt(left)

    def _some_tasks(self) -> list[tuple[str, ...]]:
        context = self.context
        tasks = [task for task in context.rows if not np.isnan(context.points(task)[1]).all(axis=0).any()]
        if not tasks:
            raise UsageError(
                f"{context.table.name} has no task with a value in each of: {', '.join(context.columns.y)}."
            )
        count = min(len(tasks), max(1, MAX_SERIES // len(context.columns.y)))
        return [tasks[int((each + 0.5) * len(tasks) / count)] for each in range(count)]

    def _stations(self) -> pd.DataFrame:
        """The places that count as having a sensor in every task: all of a network's, or those with no reading yet."""
        inputs, places = self.context.inputs, place_numbers(self.context.inputs)
        if not is_network(places, self.context.all_rows.values()):
            inputs = inputs[~np.isin(places, places[self.context.used])]
        return inputs.dropna().drop_duplicates()

    def _read(self, model: NeuralProcess, sites: np.ndarray, places: np.ndarray) -> list[Belief]:
        stations, beliefs = self.context.encoding(self.stations), []
        doubts: Doubts = defaultdict(list)
        for number, task in enumerate(self.tasks):
            for series in split_outputs(model, *self.context.points(task), number):
                if len(silent := stations[~_is_among(stations, series.x)]) > MAX_PLACES:
                    raise UsageError(
                        f"{len(silent):,} places have no reading in a task, and the limit is {MAX_PLACES:,}. "
                        "Leave out those that have no sensor."
                    )
                with gathering_doubts() as raised:
                    self.readings.append(Reading(ConditionedBatch(model, [series]).predict, series.outputs, silent))
                    beliefs.append(Belief(self.readings[-1], sites, places))
                for cause, where in raised.items():
                    doubts[cause] += [in_problem(each, series) for each in where]
        self.context.warn_of(doubts, self.tasks)
        return beliefs

    def _average(self, values: list) -> np.ndarray:
        """From [outputs, P] for each reading to their mean over the tasks, [P, dy]."""
        total = np.zeros((len(self.context.columns.y), values[0].shape[1]))
        for reading, own in zip(self.readings, values, strict=True):
            total[reading.outputs] += own.numpy()
        return total.T / len(self.tasks)

    def summary(self) -> list[str]:
        lines = [f"The region is {self.region.name}."]
        if len(self.tasks) < len(self.context.rows):
            lines.append(f"{len(self.tasks)} of the {len(self.context.rows):,} tasks, evenly spaced, stand for all.")
        for name, before, after in zip(self._names(), *self.region_std[[0, -1]], strict=True):
            lines.append(f"Over the region, the std of {name} is expected to fall from {before:.4g} to {after:.4g}.")
        return lines

    def _names(self) -> list[str]:
        return [f"log {name}" if name in self.context.logged else name for name in self.context.columns.y]

    def picture(self) -> Figure:
        """For each output: the mean, the std, and the std once the new sensors report."""
        rows = spread_evenly(self.region.places.x, MAX_DRAWN)
        sheet = Map(self.context, self.region.places.inputs.iloc[rows])
        chunks = np.array_split(self.region.places.x[rows], -(-len(rows) // DRAWN_AT_ONCE))
        mean, *variances = np.concatenate([self._before_and_after(chunk) for chunk in chunks], axis=1)
        stds, shown = np.sqrt(variances), np.concatenate([self.context.rows[task] for task in self.tasks])
        seen = self.context.inputs.iloc[shown]
        y = pd.DataFrame(np.concatenate([self.context.points(task)[1] for task in self.tasks]))
        readings, stations = y.groupby(place_numbers(seen)).mean(), seen.drop_duplicates()
        sensors = pd.concat([stations, self.stations]).drop_duplicates()

        def with_new_sensors(name: str, std: np.ndarray, axes: Axes) -> None:
            sheet.std(f"{name}, std with the new sensors", std[1], sensors, axes, std)
            sheet.number(axes, self.chosen.inputs, "proposed")

        panels: list[Panel] = []
        for output, name in enumerate(self._names()):
            std = stds[..., output]
            panels.append(partial(sheet.mean, f"{name}, mean", mean[:, output], stations, readings[output]))
            panels += [
                partial(sheet.std, f"{name}, std", std[0], sensors, scale=std),
                partial(with_new_sensors, name, std),
            ]
        title = ", ".join(self.tasks[0])
        if len(self.tasks) > 1:
            title = f"Averaged over {len(self.tasks)} values of {', '.join(self.context.columns.task)}"
        return laid_out(panels, 3, title, sheet.height())

    def _before_and_after(self, places: np.ndarray) -> np.ndarray:
        """The mean, the variance, and the variance with the new sensors: [3, P, dy]."""
        with gathering_doubts():
            beliefs = [Belief(reading, self.chosen.x, places) for reading in self.readings]
        mean = self._average([each.mean[:, each.region] for each in beliefs])
        before = self._average([each.variance[:, each.region] for each in beliefs])
        for each in beliefs:
            for site in range(len(self.chosen.x)):
                each.add_sensor(site)
        return np.stack([mean, before, self._average([each.variance[:, each.region] for each in beliefs])])


def _is_among(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    known = set(map(tuple, others))
    return np.array([tuple(point) in known for point in points], dtype=bool)
