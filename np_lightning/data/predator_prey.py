"""Two species that are observed at different times: simulated for training, and real hares and lynxes for a test."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from np_lightning.batch import Batch
from np_lightning.data.base import EVAL_BATCH_SIZE, EVALUATION_SEED, TRAIN, VAL, Condition, TaskDataModule, digest_of
from np_lightning.data.preview import task_preview
from np_lightning.errors import UsageError, require_positive
from np_lightning.metrics import OutputScores
from np_lightning.priors.lotka_volterra import TIMES, simulate
from np_lightning.runtime.seeding import stream_rng
from np_lightning.storage.units import Units
from np_lightning.tables.columns import typed
from np_lightning.tables.reading import Dialect, read_table

KINDS, SPECIES = ("interpolation", "forecasting", "reconstruction"), ("prey", "predator")
REAL = "real_"
#: Paths that are simulated at once, and the batches of each real test.
POOL, REAL_BATCHES = 1024, 16
#: The years after which a forecast can start, and the most targets of a species in a real interpolation.
CUTS, MAX_REAL_TARGETS = (25, 75), 20


@lru_cache(maxsize=3)
def _pool(seed: int, stream: str, number: int) -> np.ndarray:
    return simulate(POOL, stream_rng(seed, f"paths of {stream}", number))


class PredatorPreyDataModule(TaskDataModule):
    """Interpolation, forecasting, and the reconstruction of one species from the other (Bruinsma et al., 2023).

    A point holds one species, with NaN for the other, and scores are per value. Inputs are years from 0 to 100.

    Args:
        path: A table of the columns year, hare and lynx, in thousands. Without it the real tests are left out.
        val_batches: Validation batches of 16 tasks.
        test_batches: Batches of 16 tasks in each simulated test. A real one has 16.
        batch_size: Tasks in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    has_gaps = True
    origin_name = "data sets"

    def __init__(
        self,
        path: str | None = None,
        val_batches: int = 24,
        test_batches: int = 256,
        batch_size: int = 16,
        num_workers: int = 0,
    ) -> None:
        super().__init__(batch_size, num_workers)
        require_positive(val_batches=val_batches, test_batches=test_batches)
        self.dim_x, self.dim_y, self.val_batches, self.test_batches = 1, 2, val_batches, test_batches
        self.path = self.hparams["path"] = path and str(Path(path).expanduser().resolve())
        self.test_splits = (*KINDS, *(REAL + kind for kind in KINDS if path))
        self.units: Units = Units([50.0], [25.0], [50.0, 30.0], [50.0, 50.0])

    @cached_property
    def real(self) -> np.ndarray:
        """[rows, 3]: the years since the first, the hares and the lynxes."""
        table = read_table(str(self.path), columns := ["year", "hare", "lynx"], Dialect(), "real series")
        rows = np.stack([typed(table, name, "numbers").to_numpy() for name in columns], axis=1)
        rows = rows[~np.isnan(rows).any(axis=1)]
        if len(rows) <= MAX_REAL_TARGETS or not CUTS[1] < np.ptp(rows[:, 0]) <= TIMES[-1] or rows[:, 1:].min() < 0:
            raise UsageError(
                f"{self.path} must have more than {MAX_REAL_TARGETS} complete rows, which span more than {CUTS[1]} "
                f"years and at most {TIMES[-1]:g}, and no negative count."
            )
        return rows[rows[:, 0].argsort()] - [rows[:, 0].min(), 0, 0]

    def setup(self, stage: str) -> None:
        self.content_digest()  # which reads the file, so that a fault in it shows before training

    def content_digest(self) -> str | None:
        return digest_of([self.real.tobytes()]) if self.path else None

    def num_batches(self, stream: str) -> int:
        return self.val_batches if stream == VAL else REAL_BATCHES if stream.startswith(REAL) else self.test_batches

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        count, is_real = self.batch_size if stream == TRAIN else EVAL_BATCH_SIZE, stream.startswith(REAL)
        kind = KINDS[index % len(KINDS)] if stream in (TRAIN, VAL) else stream.removeprefix(REAL)
        tasks = []
        for number in range(index * count, (index + 1) * count):
            series = [self.real[:, [0, 1]], self.real[:, [0, 2]]] if is_real else self._simulated(stream, number, rng)
            tasks.append(self._task(series, _held_out(kind, series, is_real, rng)))
        batch = Batch.pad(tasks)
        return batch._replace(value_counts=torch.ones_like(batch.yt))

    def _simulated(self, stream: str, number: int, rng: np.random.Generator) -> list[np.ndarray]:
        """For each species, [150 to 250, 2] times and values."""
        seed = self.seed if stream == TRAIN else EVALUATION_SEED
        path = _pool(seed, "test" if stream in KINDS else stream, number // POOL)[:, number % POOL]
        steps = [rng.choice(len(TIMES), rng.integers(150, 251), replace=False) for _ in SPECIES]
        return [np.c_[TIMES[at], path[at, species]] for species, at in enumerate(steps)]

    def _task(self, series: list[np.ndarray], is_target: np.ndarray) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        points, is_prey = np.concatenate(series), np.arange(len(is_target)) < len(series[0])
        x = self.units.standard_x(torch.from_numpy(points[:, :1])).float()
        y = self.units.standard_y(torch.from_numpy(np.where(np.c_[is_prey, ~is_prey], points[:, 1:], np.nan))).float()
        return x[~is_target], y[~is_target], x[is_target], y[is_target]

    def origins(self, stream: str, index: int) -> list[int] | None:
        return [0] * EVAL_BATCH_SIZE if stream.startswith(REAL) else None

    def task_metrics(self) -> dict[str, Metric]:
        return {"log_likelihood": OutputScores(SPECIES)}

    def source(self) -> dict[str, Any]:
        left_out = {} if self.path else {"tests on real hares and lynxes, whose file --data.path names": len(KINDS)}
        name = "Predator and prey (Bruinsma et al., 2023), per value"
        return {"task": "predator_prey", "name": name, "official": True, "left_out": left_out}

    def preview(self, condition: Condition) -> dict[str, Any] | None:
        return task_preview(self, condition, ["year"], SPECIES)


def _held_out(kind: str, series: list[np.ndarray], is_real: bool, rng: np.random.Generator) -> np.ndarray:
    """Which points are targets, the prey's first."""
    if kind == "interpolation":
        counts = rng.integers(1, MAX_REAL_TARGETS + 1, 2) if is_real else (100, 100)
        return np.concatenate([rng.permutation(len(each)) < n for each, n in zip(series, counts, strict=True)])
    cut, hidden = rng.uniform(*CUTS), (0, 1) if kind == "forecasting" else (rng.integers(2),)
    return np.concatenate([(each[:, 0] > cut) & (species in hidden) for species, each in enumerate(series)])
