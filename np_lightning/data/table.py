"""Related curves in a table: a task is the rows that share their task columns."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from np_lightning.batch import Batch
from np_lightning.data.base import (
    EVAL_BATCH_SIZE,
    EVALUATION_SEED,
    TRAIN,
    VAL,
    Condition,
    TaskDataModule,
    TrainingLimits,
    digest_of,
)
from np_lightning.data.pooled_baseline import PooledBaseline
from np_lightning.data.preview import task_preview
from np_lightning.errors import UsageError, require_positive
from np_lightning.metrics import TaskScores
from np_lightning.runtime.seeding import stream_rng
from np_lightning.tables.columns import typed
from np_lightning.tables.encoding import as_numbers
from np_lightning.tables.reading import Dialect, column_list, read_table
from np_lightning.tables.summaries import without_summary
from np_lightning.tables.tasks import Task, rows_by_task
from np_lightning.units import Units

TEST = "test"
#: A small held-out set is split into context and targets several times, to score at least this many tasks.
FEWEST_EVAL_TASKS = {VAL: 320, TEST: 1600}
MOST_BASELINE_TASKS = 1000


class TableDataModule(TaskDataModule):
    """Curves of any lengths from two points, split by task into training, validation and test sets.

    Args:
        path: A CSV, TSV, .xlsx or .parquet file of at most 200 MB, with a header.
        task: The columns that say which curve a row belongs to, with commas between them.
        x: The input columns: numbers or dates.
        y: The output columns.
        split_by: Columns whose values never straddle two sets. By default the task columns.
        context: A random subset of each curve, or for forecasting a prefix in the order of the first input.
        held_out: The share of tasks, or of split_by's groups, for validation, and again for the test.
        max_points: A longer curve is sampled: at random, or as a window for a prefix.
        decimal: The decimal mark. The other mark may then group thousands. By default a point, or a comma where
            semicolons separate numbers that have one.
        date_format: For dates that are not ISO 8601, such as %d/%m/%Y. With none, digits such as 202307 are numbers.
        missing: One more mark of a missing value, such as -99.99, or a list of them.
        encoding: The file's text encoding.
        batch_size: Tasks in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
        split: With by_name a task's labels alone decide its set, which it keeps as the table grows. shuffled gives
            exact shares, and deals all tasks anew when one is added.
        exact_labels: Keep labels apart that differ only in case or spacing.
    """

    former_defaults = {"split": "shuffled", "exact_labels": True}

    def __init__(
        self,
        path: str,
        task: list[str] | str,
        x: list[str] | str,
        y: list[str] | str,
        split_by: list[str] | str | None = None,
        context: Literal["random", "prefix"] = "random",
        held_out: float = 0.15,
        max_points: int = 200,
        decimal: Literal[".", ","] | None = None,
        date_format: str | None = None,
        missing: float | str | list[float | str] | None = None,
        encoding: str = "utf-8-sig",
        batch_size: int = 32,
        num_workers: int = 0,
        split: Literal["by_name", "shuffled"] = "by_name",
        exact_labels: bool = False,
    ) -> None:
        super().__init__(batch_size, num_workers)
        self.task, self.x, self.y, self.split_by = (column_list(names) for names in (task, x, y, split_by or task))
        require_positive(**{"the number of task, x and y columns": min(map(len, (self.task, self.x, self.y)))})
        if not 0 < held_out < 0.5 or max_points < 2:
            raise UsageError(
                f"held_out must lie in (0, 0.5) and max_points be at least 2, got {held_out} and {max_points}."
            )
        if shared := {name.casefold() for name in self.x} & {name.casefold() for name in self.y}:
            raise UsageError(f"The column '{shared.pop()}' cannot be both an input and an output.")
        self.path = Path(path).expanduser().resolve()
        self.hparams["path"] = str(self.path)
        self.dim_x, self.dim_y = len(self.x), len(self.y)
        self.context, self.held_out, self.max_points = context, held_out, max_points
        self.split, self.exact_labels = split, exact_labels
        self.dialect = Dialect(decimal, date_format, missing, encoding, "--data.")
        self.curves: dict[str, list[np.ndarray]] = {}  # each [points, dx + dy], in the file's units
        self.left_out: dict[str, int] = {}
        self._groups: dict[str, list[int]] = {}  # the number of each curve's group

    def setup(self, stage: str | None = None) -> None:
        if self.curves:
            return
        usable = self._read_curves()
        groups = sorted({group for _, group in usable})
        sides = _sides_by_name(groups, self.held_out) if self.split == "by_name" else _shuffled(groups, self.held_out)
        if len(set(sides.values())) < 3:
            raise UsageError(
                f"{self.path} has {len(groups)} tasks or groups with two complete rows, too few to hold some out. "
                "For a single curve, use `np-lightning predict`, which needs no training."
            )
        numbers = {group: number for number, group in enumerate(groups)}
        for side in (TRAIN, VAL, TEST):
            self.curves[side] = [curve for curve, group in usable if sides[group] == side]
            self._groups[side] = [numbers[group] for _, group in usable if sides[group] == side]
        self.origin_name = "curves" if len(groups) == len(usable) else "groups"
        self.units = self.units or _units_of(np.concatenate(self.curves[TRAIN]), self.dim_x)

    def _read_curves(self) -> list[tuple[np.ndarray, Task]]:
        """Those with two complete rows, each with its group. The order of the file's rows changes nothing."""
        names = [*self.task, *self.x, *self.y, *self.split_by]
        table = without_summary(read_table(self.path, names, self.dialect, "training"))
        columns = [typed(table, name, "numbers or dates") for name in self.x]
        columns += [typed(table, name, "numbers") for name in self.y]
        values = np.stack([as_numbers(column) for column in columns], axis=1)
        labelled = [*self.task, *self.split_by]
        tasks = rows_by_task(table, labelled, ~np.isnan(values).any(axis=1), labelled if self.exact_labels else [])
        if len({labels[: len(self.task)] for labels in tasks}) < len(tasks):
            raise UsageError(f"split_by ({', '.join(self.split_by)}) must be the same for all rows of a task.")
        self.left_out = {
            "rows with missing values": len(values) - sum(map(len, tasks.values())),
            "tasks with one row": sum(len(rows) == 1 for rows in tasks.values()),
        }
        curves = [(values[tasks[labels]], labels[len(self.task) :]) for labels in sorted(tasks)]
        return [(curve[np.lexsort(curve.T[::-1])], group) for curve, group in curves if len(curve) > 1]

    def num_batches(self, stream: str) -> int:
        tasks = len(self.curves[stream])
        return math.ceil(tasks * math.ceil(FEWEST_EVAL_TASKS[stream] / tasks) / EVAL_BATCH_SIZE)

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        curves = self.curves[stream]
        if stream == TRAIN:
            chosen = [curves[task] for task in rng.integers(len(curves), size=self.batch_size)]
        else:
            chosen = [curves[task] for task in self._held_out_tasks(stream, index)]
        return Batch.pad([self._standard(*self._split(curve, rng)) for curve in chosen])

    def origins(self, stream: str, index: int) -> list[int]:
        return [self._groups[stream][task] for task in self._held_out_tasks(stream, index)]

    def _held_out_tasks(self, stream: str, index: int) -> np.ndarray:
        return (index * EVAL_BATCH_SIZE + np.arange(EVAL_BATCH_SIZE)) % len(self.curves[stream])

    def _split(self, curve: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        size = min(len(curve), self.max_points)
        if self.context == "prefix":
            points = curve[rng.integers(len(curve) - size + 1) :][:size]
        else:
            points = curve[rng.choice(len(curve), size, replace=False)]
        num_context = rng.integers(1, size)
        return points[:num_context], points[num_context:]

    def _standard(self, context: np.ndarray, targets: np.ndarray) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        assert self.units
        shift, scale = self.units.x_shift + self.units.y_shift, self.units.x_scale + self.units.y_scale
        c, t = (torch.from_numpy(((points - shift) / scale).astype(np.float32)) for points in (context, targets))
        return c[:, : self.dim_x], c[:, self.dim_x :], t[:, : self.dim_x], t[:, self.dim_x :]

    @classmethod
    def training_limits(cls, arguments: Mapping[str, Any]) -> TrainingLimits:
        return TrainingLimits(forecasts_only=arguments.get("context") == "prefix")

    def source(self) -> dict[str, Any]:
        tasks = {split: len(curves) for split, curves in self.curves.items()}
        return {
            "task": self.path.stem,
            "name": self.path.name,
            "official": True,
            "tasks": tasks,
            "left_out": self.left_out,
        }

    def digest(self, streams: Iterable[str]) -> str:
        return digest_of(curve.tobytes() for stream in streams for curve in self.curves[stream])

    def content_digest(self) -> str:
        return self.digest([TRAIN, VAL, TEST])

    @cached_property
    def pooled(self) -> PooledBaseline:
        rng = stream_rng(EVALUATION_SEED, "pooled baseline")
        tasks = rng.permutation(len(self.curves[TRAIN]))[:MOST_BASELINE_TASKS]
        return PooledBaseline([self._standard(*self._split(self.curves[TRAIN][task], rng)) for task in tasks])

    def baselines(self, stream: str, num_batches: int) -> dict[str, float]:
        scores = TaskScores()
        for index in range(num_batches):
            batch = self.batch(stream, index)
            scores.update(self.pooled.predict(batch), batch, self.units)
        found = {name: value.item() for name, value in scores.compute().items()}
        return {
            "pooled": found["log_likelihood"],
            "pooled_rmse": found["rmse"],
            "pooled_coverage_90": found["coverage_90"],
        }

    def preview(self, condition: Condition) -> dict[str, Any] | None:
        return task_preview(self, condition, self.x, self.y)


def _sides_by_name(groups: list[Task], held_out: float) -> dict[Task, str]:
    """A hash of its labels places each group between 0 and 1. In a small table, an empty set takes the nearest."""
    places = {group: int.from_bytes(hashlib.sha256("\n".join(group).encode()).digest()) / 2**256 for group in groups}
    test_end = min(max(sum(place < held_out for place in places.values()), 1), len(groups) - 2)
    val_end = min(max(sum(place < 2 * held_out for place in places.values()), test_end + 1), len(groups) - 1)
    return _dealt(sorted(groups, key=places.__getitem__), test_end, val_end)


def _shuffled(groups: list[Task], held_out: float) -> dict[Task, str]:
    count = max(1, round(held_out * len(groups)))
    order = stream_rng(EVALUATION_SEED, "table split").permutation(len(groups))
    return _dealt([groups[index] for index in order], count, 2 * count)


def _dealt(groups: list[Task], test_end: int, val_end: int) -> dict[Task, str]:
    return {group: TEST if at < test_end else VAL if at < val_end else TRAIN for at, group in enumerate(groups)}


def _units_of(points: np.ndarray, dim_x: int) -> Units:
    """Inputs span [-2, 2], like the GP tasks', and outputs have unit variance. A constant column is only shifted."""
    x, y = points[:, :dim_x], points[:, dim_x:]
    x_scale, y_scale = (
        np.where(np.ptp(part, axis=0) > 0, scale, 1) for part, scale in ((x, np.ptp(x, axis=0) / 4), (y, y.std(axis=0)))
    )
    return Units(
        ((x.min(axis=0) + x.max(axis=0)) / 2).tolist(), x_scale.tolist(), y.mean(axis=0).tolist(), y_scale.tolist()
    )
