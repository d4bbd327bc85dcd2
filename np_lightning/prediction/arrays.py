"""One regression task as plain arrays, which is how scikit-learn and files present it."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from np_lightning import load
from np_lightning.errors import UsageError
from np_lightning.mixture import covariance_of
from np_lightning.models import NeuralProcess
from np_lightning.storage import checkpoint_format

DEFAULT_WEIGHTS = "kernel"
QUERY_CHUNK = 4096


def shared_model(model: str | Path | NeuralProcess) -> NeuralProcess:
    """Loading takes longer than predicting, and cross-validation asks for the same weights many times."""
    if isinstance(model, NeuralProcess):
        return model
    path = checkpoint_format.locate(model).resolve()
    return _loaded(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _loaded(path: Path, modified: int) -> NeuralProcess:
    with torch.random.fork_rng(devices=[]):  # initialising the layers would move the caller's generator
        return load(path).requires_grad_(False)


class Conditioned:
    """A model that has read x [N, dx] and y [N, dy]. One with a single output reads each column of y apart."""

    @torch.no_grad()
    def __init__(self, model: NeuralProcess, x: np.ndarray, y: np.ndarray) -> None:
        self.model = model
        self.yc = torch.tensor(y.T[..., None].copy() if model.dim_y == 1 else y[None].copy(), dtype=torch.float64)
        self.xc = self._for_each_task(x)
        self.predict = model.condition(self.xc, self.yc)

    @torch.no_grad()
    def marginals(self, x: np.ndarray, shares: tuple[float, ...] = ()) -> np.ndarray:
        """The mean, the std and a quantile for each of ``shares``, at x [M, dx]: [2 + shares, M, dy]."""
        parts = []
        for chunk in self._for_each_task(x).split(QUERY_CHUNK, dim=1):
            prediction = self.predict(chunk)
            quantiles = (prediction.icdf(share) for share in shares)
            parts.append(torch.stack([prediction.mean, prediction.stddev, *quantiles]))
        return _columns(torch.cat(parts, dim=2))

    @torch.no_grad()
    def covariance(self, x: np.ndarray) -> np.ndarray:
        """Of new observations at x: [dy, M, M]."""
        if (covariance := covariance_of(self.predict(self._for_each_task(x)))) is None:
            raise UsageError(f"A {type(self.model).__name__} gives no covariance. The weights `kernel` do.")
        return covariance.flatten(0, 1).cpu().numpy()

    def samples(self, x: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Coherent draws at x: [count, M, dy]."""
        with torch.random.fork_rng(devices=[self.model.device] if self.model.device.type == "cuda" else []):
            torch.manual_seed(seed)
            return _columns(self.model.sample_functions(self.xc, self.yc, self._for_each_task(x), count))

    def _for_each_task(self, x: np.ndarray) -> torch.Tensor:
        return torch.tensor(x.copy(), dtype=torch.float64).expand(len(self.yc), -1, -1)


def _columns(values: torch.Tensor) -> np.ndarray:
    """[K, B, M, dy] -> [K, M, B dy]"""
    return values.transpose(1, 2).flatten(2).cpu().double().numpy()
