"""``suggest --explore``: the places whose readings would most reduce the variance over a region."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from np_lightning.errors import UsageError
from np_lightning.proposals.region import Region, spread_evenly
from np_lightning.proposals.variance import MAX_PLACES, Belief, is_among
from np_lightning.tables.gaps import taken
from np_lightning.tables.stations import place_numbers
from np_lightning.tables.tasks import Task
from np_lightning.tabular.maps import Map
from np_lightning.tabular.panels import Panel, laid_out
from np_lightning.tabular.predictor import Predictor

#: Tasks times outputs.
MAX_SERIES = 16
MAX_DRAWN, DRAWN_AT_ONCE = 5000, 250


class Exploration:
    """Each choice is the best addition to those before it. Every task and output counts alike, whatever its scale."""

    def __init__(self, predictor: Predictor, region: Region, count: int) -> None:
        description = self.description = predictor.description
        self.region = region
        self.tasks = self._some_tasks()
        self.stations = self._stations()
        self.predictors = [predictor.of_task(task) for task in self.tasks]
        rows, places = (spread_evenly(description.encode(each.inputs), MAX_PLACES) for each in region[:2])
        sites = taken(region.sites.inputs, rows)
        is_taken = is_among(
            description.encode(sites), description.encode(description.inputs.dropna().drop_duplicates())
        )
        if (free := (~is_taken).sum()) < count:
            raise UsageError(f"Only {free} places with no sensor are left to choose from, and --count is {count}.")
        wanted = sites if region.sites is region.places else taken(region.places.inputs, places)
        beliefs = [Belief(each, self.stations, sites, wanted) for each in self.predictors]
        predictor.warn()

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

    def _some_tasks(self) -> list[Task]:
        description = self.description
        tasks = [task for task in description.tasks if not np.isnan(description.points(task)[1]).all(axis=0).any()]
        if not tasks:
            raise UsageError(
                f"{description.table.name} has no task with a value in each of: {', '.join(description.columns.y)}."
            )
        count = min(len(tasks), max(1, MAX_SERIES // len(description.columns.y)))
        return [tasks[int((each + 0.5) * len(tasks) / count)] for each in range(count)]

    def _stations(self) -> pd.DataFrame:
        """The places that count as having a sensor in every task: all of a network's, or those with no reading yet."""
        inputs, stations = self.description.inputs, self.description.stations
        if stations:
            return inputs[stations.numbers >= 0].groupby(stations.numbers[stations.numbers >= 0]).last().dropna()
        places = place_numbers(inputs)
        return inputs[~np.isin(places, places[self.description.used])].dropna().drop_duplicates()

    def _average(self, values: list) -> np.ndarray:
        """From [dy, P] for each task to their mean, [P, dy]."""
        return np.mean([each.numpy() for each in values], axis=0).T

    def summary(self) -> list[str]:
        lines = [f"The region is {self.region.name}."]
        if len(self.tasks) < len(self.description.tasks):
            lines.append(
                f"{len(self.tasks)} of the {len(self.description.tasks):,} tasks, evenly spaced, stand for all."
            )
        for name, before, after in zip(self._names(), *self.region_std[[0, -1]], strict=True):
            lines.append(f"Over the region, the std of {name} is expected to fall from {before:.4g} to {after:.4g}.")
        return lines

    def _names(self) -> list[str]:
        return [f"log {name}" if name in self.description.logged else name for name in self.description.columns.y]

    def picture(self) -> Figure:
        """For each output: the mean, the std, and the std once the new sensors report."""
        rows = spread_evenly(self.description.encode(self.region.places.inputs), MAX_DRAWN)
        sheet = Map(self.description, self.region.places.inputs.iloc[rows])
        chunks = np.array_split(rows, -(-len(rows) // DRAWN_AT_ONCE))
        mean, *variances = np.concatenate([self._before_and_after(chunk) for chunk in chunks], axis=1)
        stds, shown = np.sqrt(variances), np.concatenate([self.description.tasks[task] for task in self.tasks])
        seen = self.description.inputs.iloc[shown]
        y = pd.DataFrame(np.concatenate([self.description.points(task)[1] for task in self.tasks]))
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
            title = f"Averaged over {len(self.tasks)} values of {', '.join(self.description.columns.task)}"
        return laid_out(panels, 3, title, sheet.height())

    def _before_and_after(self, rows: np.ndarray) -> np.ndarray:
        """At some of the region's places: the mean, the variance, and the variance with the new sensors, [3, P, dy]."""
        places = taken(self.region.places.inputs, rows)
        beliefs = [Belief(each, self.stations, self.chosen.inputs, places) for each in self.predictors]
        mean = self._average([each.mean[:, each.region] for each in beliefs])
        before = self._average([each.variance[:, each.region] for each in beliefs])
        for each in beliefs:
            for site in range(len(self.chosen.inputs)):
                each.add_sensor(site)
        return np.stack([mean, before, self._average([each.variance[:, each.region] for each in beliefs])])
