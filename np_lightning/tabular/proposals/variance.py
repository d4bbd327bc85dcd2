"""What a sensor would tell of every other place. That follows from the covariance, whatever the sensor then reads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from np_lightning.errors import UsageError
from np_lightning.mixture import covariance_of

#: The least share of a variance that is noise, which keeps a second sensor at one place from dividing by zero.
MIN_NOISE = 1e-8


class Reading(NamedTuple):
    """A model that has read some ``outputs`` of one task, and the stations [A, dx] that had no value there."""

    predict: Callable
    outputs: list[int]
    silent: np.ndarray


class Belief:
    """Of one reading, at ``sites`` [S, dx] that can take a sensor, and over a ``region`` [R, dx] that may be those.

    The silent stations count as sensors. Its tensors start with the reading's outputs.
    """

    @torch.no_grad()
    def __init__(self, reading: Reading, sites: np.ndarray, region: np.ndarray) -> None:
        points = np.concatenate([reading.silent, sites] if region is sites else [reading.silent, sites, region])
        self.sites = slice(len(reading.silent), len(reading.silent) + len(sites))
        self.region = slice(len(points) - len(region), None)
        prediction = reading.predict(torch.tensor(points)[None])
        if (covariance := covariance_of(prediction, noise=False)) is None:
            raise UsageError(
                "This model gives no covariance, so it cannot tell what a sensor would teach it elsewhere. "
                "Leave out --model, or train a PooledNP with `np-lightning fit --config table`."
            )
        self.mean = prediction.mean[0].T.cpu().double()
        #: Of a new reading, noise included.
        self.variance = prediction.stddev[0].T.cpu().double().square()
        self.covariance = covariance[0, :, :, : self.sites.stop].cpu().clone()  # [dy, P, A + S]
        self.noise = self.variance - covariance[0].diagonal(dim1=1, dim2=2).cpu()
        self.noise = self.noise.maximum(MIN_NOISE * self.variance).clamp_min(1e-300)
        for station in range(len(reading.silent)):
            self._observe(station)
        self.at_first = self.variance[:, self.region].sum(dim=1, keepdim=True).clamp_min(1e-300)

    def gains(self) -> np.ndarray:
        """For each site c, the share of the region's variance that it would remove: Σ_r cov(r, c)² / var(c)."""
        removed = self.covariance[:, self.region, self.sites].square().sum(dim=1)
        return (removed / self.variance[:, self.sites].clamp_min(1e-300) / self.at_first).sum(dim=0).numpy()

    def add_sensor(self, site: int) -> None:
        self._observe(self.sites.start + site)

    def _observe(self, point: int) -> None:
        """cov(a, b) loses cov(a, point) cov(point, b) / var(point)."""
        column = self.covariance[:, :, point] / self.variance[:, point, None].clamp_min(1e-300).sqrt()
        self.covariance.addcmul_(column[:, :, None], column[:, None, : self.sites.stop], value=-1)
        self.variance = (self.variance - column.square()).maximum(self.noise)
