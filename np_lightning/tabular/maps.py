"""Values over two inputs, with the stations on them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from np_lightning.tables.columns import is_discrete
from np_lightning.tables.description import Description
from np_lightning.tables.encoding import as_numbers
from np_lightning.tabular.panels import label_axes, placed

#: Places are a grid if they fill this share of it, as the cells of a country or a catchment do.
MIN_FILLED = 0.1
#: The colours span the map, and the readings but for this share at each end.
WILD_SHARE = 0.02


class Map:
    """Of typed ``places``. Its axes are the coordinates that the names show, or else the first two inputs."""

    def __init__(self, description: Description, places: pd.DataFrame) -> None:
        self.description, self.places = description, places
        self.coordinates = description.coordinates
        self.names = list(self.coordinates[:2]) if self.coordinates else description.curve_inputs[:2]

    def can_be_drawn(self) -> bool:
        """Further inputs must have one value at each place. Among many, a pair says nothing unless it is a map's."""
        if len(self.names) < 2 or any(is_discrete(self.places[name]) for name in self.names):
            return False
        if self.places.drop_duplicates().duplicated(self.names).any():
            return False
        return bool(self.coordinates) or self.places.shape[1] <= 3 or self._is_grid()

    def height(self) -> float:
        """Of a panel, in inches."""
        if not self.coordinates:
            return 3.4
        width, height = np.ptp(
            pd.concat([self.description.inputs, self.places])[self.names].dropna().to_numpy(), axis=0
        )
        return float(np.clip(0.9 + 3 * self.coordinates.aspect * height / width, 2.2, 5.5))

    def mean(self, title: str, mean: np.ndarray, stations: pd.DataFrame, readings: pd.Series, axes: Axes) -> None:
        """Each station has its reading's colour."""
        ends = pd.Series(np.r_[mean, readings.quantile([WILD_SHARE, 1 - WILD_SHARE])])
        colours = {"cmap": "viridis", "norm": Normalize(ends.min(), ends.max())}
        self._draw(axes, title, mean, colours)
        self._mark(axes, stations, c=readings, edgecolor="black", **colours)

    def std(
        self, title: str, std: np.ndarray, stations: pd.DataFrame, axes: Axes, scale: np.ndarray | None = None
    ) -> None:
        """The colours span the values of ``scale``, by default its own."""
        ends = pd.Series(std if scale is None else scale.ravel())
        self._draw(axes, title, std, {"cmap": "YlOrRd", "norm": Normalize(ends.min(), ends.max())})
        self._mark(axes, stations, color="white", edgecolor="black", label="observed")

    def number(self, axes: Axes, places: pd.DataFrame, label: str) -> None:
        self._mark(axes, places, s=170, color="navy", edgecolor="white", label=label)
        for number, place in enumerate(zip(*self._placed(places), strict=True), start=1):
            axes.annotate(str(number), place, color="white", fontsize=8, ha="center", va="center_baseline", zorder=4)

    def _draw(self, axes: Axes, title: str, values: np.ndarray, colours: dict[str, Any]) -> None:
        x, y = self._placed(self.places)
        shown: Any
        if self._is_grid():
            (across, column), (up, row) = (np.unique(each, return_inverse=True) for each in (x, y))
            cells = np.full((len(up), len(across)), np.nan)
            cells[row, column] = values
            shown = axes.pcolormesh(across, up, cells, shading="nearest", rasterized=True, **colours)
        else:
            size = np.clip(30_000 / len(x), 1, 70)
            shown = axes.scatter(x, y, size, values, marker="s", linewidths=0, rasterized=len(x) > 2000, **colours)
            axes.scatter([], [], 40, "0.6", marker="s", linewidths=0, label="predicted")
        axes.figure.colorbar(shown, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
        label_axes(axes, self.description, self.names[0], self.names[1], title)
        axes.use_sticky_edges = False  # which would cut the outermost stations in half
        axes.margins(0.03)
        if self.coordinates:
            axes.set_aspect(self.coordinates.aspect)
            axes.locator_params(nbins=5)

    def _mark(self, axes: Axes, places: pd.DataFrame, **style: Any) -> None:
        size = np.clip(2500 / max(1, len(places)), 2, 24)
        axes.scatter(*self._placed(places), **{"s": size, "linewidths": size / 35, "zorder": 3} | style)

    def _placed(self, places: pd.DataFrame) -> list[np.ndarray]:
        return [placed(places[name]) for name in self.names]

    def _is_grid(self) -> bool:
        """A whole one, or part of an even one. A line that is missing would stretch its neighbours."""
        lines = [np.unique(as_numbers(self.places[name])) for name in self.names]
        if min(map(len, lines)) < 2:
            return False
        filled = len(self.places.drop_duplicates(self.names)) / (len(lines[0]) * len(lines[1]))
        is_even = all(len(each) > 3 and np.diff(each).max() < 1.5 * np.diff(each).min() for each in lines)
        return filled == 1 or (is_even and filled > MIN_FILLED)
