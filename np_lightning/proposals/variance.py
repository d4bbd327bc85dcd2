"""What a sensor would tell of every other place. That follows from the covariance, whatever the sensor then reads."""

import numpy as np
import pandas as pd
import torch

from np_lightning.errors import UsageError
from np_lightning.tables.gaps import taken
from np_lightning.tabular.predictor import Predictor

#: The least share of a variance that is noise, which keeps a second sensor at one place from dividing by zero.
MIN_NOISE = 1e-8
#: The memory goes as the square of the places.
MAX_PLACES = 1000


class Belief:
    """Of one task, at ``sites`` [S] that can take a sensor, and over a ``region`` [R] that may be those.

    ``stations`` count as sensors of each output that they did not report. Its tensors start with the outputs.
    """

    def __init__(self, predictor: Predictor, stations: pd.DataFrame, sites: pd.DataFrame, region: pd.DataFrame) -> None:
        (task,), description = predictor.description.tasks, predictor.description
        (x, y), at = description.points(task), description.encode(stations)
        is_silent = np.array([~is_among(at, x[seen]) for seen in ~np.isnan(y).T])  # [dy, stations]
        if len(silent := np.flatnonzero(is_silent.any(axis=0))) > MAX_PLACES:
            raise UsageError(
                f"{len(silent):,} places have no reading in a task, and the limit is {MAX_PLACES:,}. "
                "Leave out those that have no sensor."
            )
        points = pd.concat([taken(stations, silent), sites, *([] if region is sites else [region])], ignore_index=True)
        self.sites = slice(len(silent), len(silent) + len(sites))
        self.region = slice(len(points) - len(region), None)
        predictive = predictor.predict(points, keep_logs=True)
        if not predictive.has_covariance:
            raise UsageError(
                "This model gives no covariance, so it cannot tell what a sensor would teach it elsewhere. "
                "Leave out --model, or train a PooledNP with `np-lightning fit --config table`."
            )
        covariance = torch.from_numpy(predictive.covariance(np.arange(len(points))[None], noise=False)[:, 0])
        self.mean = torch.from_numpy(predictive.mean.T)
        #: Of a new reading, noise included.
        self.variance = torch.from_numpy(predictive.stddev.T**2)
        self.covariance = covariance[:, :, : self.sites.stop].clone()  # [dy, P, silent + S]
        self.noise = self.variance - covariance.diagonal(dim1=1, dim2=2)
        self.noise = self.noise.maximum(MIN_NOISE * self.variance).clamp_min(1e-300)
        for point, station in enumerate(silent):
            self._observe(point, torch.from_numpy(is_silent[:, station, None]))
        self.at_first = self.variance[:, self.region].sum(dim=1, keepdim=True).clamp_min(1e-300)

    def gains(self) -> np.ndarray:
        """For each site c, the share of the region's variance that it would remove: Σ_r cov(r, c)² / var(c)."""
        removed = self.covariance[:, self.region, self.sites].square().sum(dim=1)
        return (removed / self.variance[:, self.sites].clamp_min(1e-300) / self.at_first).sum(dim=0).numpy()

    def add_sensor(self, site: int) -> None:
        self._observe(self.sites.start + site)

    def _observe(self, point: int, outputs: torch.Tensor | bool = True) -> None:
        """cov(a, b) loses cov(a, point) cov(point, b) / var(point)."""
        column = outputs * self.covariance[:, :, point] / self.variance[:, point, None].clamp_min(1e-300).sqrt()
        self.covariance.addcmul_(column[:, :, None], column[:, None, : self.sites.stop], value=-1)
        self.variance = (self.variance - column.square()).maximum(self.noise)


def is_among(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    known = set(map(tuple, others))
    return np.array([tuple(point) in known for point in points], dtype=bool)
