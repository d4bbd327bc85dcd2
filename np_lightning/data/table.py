"""Related curves in a table: a task is the rows that share their task columns."""

import copy
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from np_lightning.batch import Batch, Survey
from np_lightning.data.base import EVAL_BATCH_SIZE, TRAIN, VAL, Condition, TaskDataModule, TrainingLimits, digest_of
from np_lightning.data.preview import task_preview
from np_lightning.data.table_contents import Contents, Roles, contents_of
from np_lightning.data.table_split import (
    MIN_HELD_OUT,
    MIN_TASKS,
    TEST,
    choose_new_places,
    count_inputs,
    shuffled_sides,
    sides_by_date,
    sides_by_name,
)
from np_lightning.errors import UsageError, require_positive
from np_lightning.gp.task_sizes import is_proportional, spread_within
from np_lightning.storage.units import Units
from np_lightning.tables.reading import Dialect, column_list, plain, read_table
from np_lightning.tables.summaries import without_summary
from np_lightning.tables.tasks import Task

NEW_PLACES = "new_places"
#: A small held-out set is split into context and targets several times, to score at least this many tasks.
MIN_EVAL_TASKS = {VAL: 320, TEST: 1600, NEW_PLACES: 1600}
#: A task with more points than this counts for several.
POINTS_PER_TASK = 25
SURVEYED_INPUTS = 2000
#: A checkpoint keeps the smallest hashes of its training tasks, which are a fair sample of them.
MAX_TASK_HASHES = 2000


class TableDataModule(TaskDataModule):
    """Curves of any lengths from two points, split by task into training, validation and test sets.

    Args:
        path: A CSV, TSV, .xlsx or .parquet file of at most 200 MB, with a header.
        task: The columns that say which curve a row belongs to, with commas between them.
        x: The input columns: numbers, dates or categories.
        y: The output columns.
        split_by: Columns whose values never straddle two sets. By default the task columns.
        context: A random subset of each curve, or for forecasting a prefix in the order of the first input.
        held_out: The share of tasks, or of split_by's groups, for validation, and again for the test. Also the share
            of new places.
        max_points: A longer curve is sampled: at random, or as a window for a prefix.
        decimal: The decimal mark. The other mark may then group thousands. By default a point, or a comma where
            semicolons separate numbers that have one.
        date_format: For dates that are not ISO 8601, such as %d/%m/%Y. With none, digits such as 202307 are numbers.
        missing: One more mark of a missing value, such as -99.99, or a list of them.
        encoding: The file's text encoding.
        batch_size: Tasks in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
        split: auto tests on the latest dates if a column of split_by holds dates, and is otherwise by_name. With
            by_name a task's labels decide its set, which it keeps as a large table grows. shuffled gives exact
            shares, and deals all tasks anew when one is added.
        exact_labels: Keep labels apart that differ only in case or spacing.
        new_places: Keep some recurring inputs, such as stations, out of training, and test on them apart. By default
            where the context is random and at least 10 recur, or 30 along a single input.
        categories: Input columns that are labels, whatever they look like.
        partial_rows: Keep a row that has some of several outputs.
        sheet: The workbook's sheet. By default the first visible one that has the columns.
        split_version: 1 deals as the runs that lack this setting did, which they need in order to continue.
    """

    former_defaults = {"split": "shuffled", "exact_labels": True, "new_places": False, "partial_rows": False}
    former_defaults |= {"split_version": 1}
    roles = TaskDataModule.roles | {"split_version": "amount"}  # the digest tells its tasks apart, where they differ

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
        split: Literal["auto", "by_name", "shuffled"] = "auto",
        exact_labels: bool = False,
        new_places: bool | None = None,
        categories: list[str] | str | None = None,
        partial_rows: bool = True,
        sheet: str | None = None,
        split_version: Literal[1, 2] = 2,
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
        self.categories = [plain(name) for name in column_list(categories)]
        if others := set(self.categories) - set(map(plain, self.x)):
            raise UsageError(f"categories names '{min(others)}', which is not among the inputs, {', '.join(self.x)}.")
        if new_places and context == "prefix":
            raise UsageError("new_places needs a random context. A prefix is tested on what follows it.")
        self.path = Path(path).expanduser().resolve()
        self.hparams["path"] = str(self.path)
        self.dim_y = len(self.y)
        self.context, self.held_out, self.max_points = context, held_out, max_points
        self.split, self.split_version, self.exact_labels = split, split_version, exact_labels
        self.new_places, self.partial_rows = new_places, partial_rows
        self.dialect = Dialect(decimal, date_format, missing, encoding, "--data.", sheet=sheet)
        self.curves: dict[str, list[np.ndarray]] = {}  # by stream. Those of NEW_PLACES are only the contexts
        self.at_new_places: list[np.ndarray] = []  # and these are their targets
        self._sides: list[str] = []  # of all curves in the file
        self._groups: dict[str, list[int]] = {}  # the number of each curve's group
        self._held_out: dict[str, Any] = {}  # for the record

    @property
    def dim_x(self) -> int:  # type: ignore[override]
        """Only the file tells how many categories it has. One that is absent is refused at ``setup``."""
        return len(self.contents.encoding.sources) if self._is_readable() else len(self.x)

    @property
    def has_gaps(self) -> bool:  # type: ignore[override]
        may_have = self.dim_y > 1 and self.partial_rows and self._is_readable()
        return may_have and any(np.isnan(curve).any() for curve in self.contents.curves)

    def _is_readable(self) -> bool:
        return "contents" in vars(self) or self.path.is_file()

    @cached_property
    def contents(self) -> Contents:
        names = [*self.task, *self.x, *self.y, *self.split_by]
        table = without_summary(read_table(self.path, names, self.dialect, "training"))
        return contents_of(
            table,
            Roles(self.task, self.x, self.y, self.split_by, self.categories),
            levels=self.units.x_levels if self.units else None,
            partial_rows=self.partial_rows,
            exact_labels=self.exact_labels,
            dated=self.split == "auto",
            any_spelling=self.split_version > 1,
        )

    def setup(self, stage: str | None = None) -> None:
        if self.curves:
            return
        curves, groups = self.contents.curves, self.contents.groups
        numbers = {group: number for number, group in enumerate(sorted(set(groups)))}
        sides = self._deal(list(numbers))
        self._sides = [sides[group] for group in groups]
        streams: dict[str, list[np.ndarray]] = {TRAIN: [], VAL: [], TEST: []}
        are_new, count = self._choose_new_places()
        for curve, group, is_new in zip(curves, groups, are_new, strict=True):
            known, uses = curve[~is_new] if is_new.any() else curve, [sides[group]]
            if len(known) < 2:
                continue
            if sides[group] == TEST and is_new.any():
                uses.append(NEW_PLACES)
                self.at_new_places.append(curve[is_new])
            for stream in uses:
                streams.setdefault(stream, []).append(known)
                self._groups.setdefault(stream, []).append(numbers[group])
        if not all(streams.values()) or (self.new_places and NEW_PLACES not in streams):
            raise UsageError(
                f"{self.path} has too few recurring inputs to hold some out. Pass --data.new_places false."
            )
        if NEW_PLACES in streams:
            self.test_splits, self._held_out["places"] = (TEST, NEW_PLACES), count
        self.origin_name = "curves" if len(numbers) == len(curves) else "groups"
        if self.contents.dates and len(self.split_by) == 1:
            self.origin_name = "dates"
        self.units = self.units or self._units_of(streams[TRAIN])
        self.curves = streams

    def _deal(self, groups: list[Task]) -> dict[Task, str]:
        if dates := self.contents.dates:
            sides = sides_by_date(dates, self.held_out)
            first = min(date for group, date in dates.items() if sides[group] == TEST)
            self._held_out["from"] = str(first).removesuffix(" 00:00:00")
        elif self.split == "shuffled":
            sides = shuffled_sides(groups, self.held_out)
        else:
            sides = sides_by_name(groups, self.held_out, MIN_HELD_OUT if self.split_version > 1 else 1)
        if len(set(sides.values())) < 3:
            raise UsageError(
                f"{self.path} has {len(groups)} tasks or groups with two complete rows, too few to hold some out. "
                "For a single curve, use `np-lightning predict`, which needs no training."
            )
        return sides

    def _choose_new_places(self) -> tuple[list[np.ndarray], int]:
        """A place is the inputs that are not categories, so all kinds of reading at a station go together."""
        curves, encoding = self.contents.curves, self.contents.encoding
        columns = [at for at, source in enumerate(encoding.sources) if encoding.levels[source] is None]
        if self.new_places is False or self.context == "prefix" or not columns:
            return [np.zeros(len(curve), dtype=bool) for curve in curves], 0
        inputs, is_tested = [curve[:, columns] for curve in curves], [side == TEST for side in self._sides]
        return choose_new_places(inputs, is_tested, self.held_out, always=bool(self.new_places))

    def _units_of(self, curves: list[np.ndarray]) -> Units:
        """Inputs span [-2, 2], like the GP tasks', and outputs have unit variance. A constant is only shifted."""
        x, y = np.split(np.concatenate(curves), [self.dim_x], axis=1)
        for name, is_empty in zip(self.y, np.isnan(y).all(axis=0), strict=True):
            if is_empty:
                raise UsageError(f"{self.path} has no value of '{name}' in the tasks that train. Leave it out.")
        x_scale = np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0) / 4, 1)
        y_scale = np.where(np.nanmax(y, axis=0) > np.nanmin(y, axis=0), np.nanstd(y, axis=0), 1)
        parts = ((x.min(axis=0) + x.max(axis=0)) / 2, x_scale, np.nanmean(y, axis=0), y_scale)
        proportional = [
            is_proportional([curve[:, self.dim_x + each] for curve in curves]) for each in range(y.shape[1])
        ]
        more = self.contents.encoding.labels(), proportional if any(proportional) else None
        return Units._make([*(part.tolist() for part in parts), *more])

    def is_dealt_anew(self) -> bool:
        """Whether a change of the file can move a task or a place from training into the test."""
        self.setup()
        return self.split == "shuffled" or bool(self._held_out)

    def task_hashes(self, *sides: str) -> list[str]:
        """Of each curve on those sides with its group's labels, in order. Any copy of the table gives the same."""
        self.setup()
        dealt = zip(self.contents.curves, self.contents.groups, self._sides, strict=True)
        return sorted(
            digest_of([*map(str.encode, group), curve.tobytes()]) for curve, group, side in dealt if side in sides
        )

    def on_all_rows(self) -> Self:
        """A copy that trains on all that this one holds out, too."""
        whole = copy.copy(self)
        whole.curves = {TRAIN: self.contents.curves}
        return whole

    def survey(self) -> Survey:
        assert self.units
        curves, dim_x = self.curves[TRAIN], self.dim_x
        inputs, tasks, numbers = count_inputs([curve[:, :dim_x] for curve in curves])
        distinct = self.units.standard_x(torch.from_numpy(inputs)).float()
        frequent_first = np.argsort(-tasks, kind="stable")[: (tasks >= MIN_TASKS).sum()]
        y, of_task = np.concatenate(curves)[:, dim_x:], np.repeat(np.arange(len(curves)), list(map(len, curves)))
        spread = torch.tensor(spread_within(y, of_task, self.units).tolist())
        sample = distinct[:: len(distinct) // SURVEYED_INPUTS + 1]
        return Survey(sample, distinct[frequent_first], spread, len(distinct), len(numbers))

    def num_batches(self, stream: str) -> int:
        tasks, fewest = len(self.curves[stream]), float(MIN_EVAL_TASKS[stream])
        if self.split != "shuffled":  # whose stored runs keep their tests
            points = np.mean([min(len(curve), self.max_points) for curve in self.curves[stream]])
            fewest *= min(1.0, POINTS_PER_TASK / float(points))
        return math.ceil(tasks * math.ceil(fewest / tasks) / EVAL_BATCH_SIZE)

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        assert self.units
        if self.units.x_levels != self.contents.encoding.labels():
            raise UsageError(
                f"{self.path} has other categories than the model's table. In Python, set data.units = model.units "
                "before the table is read."
            )
        curves, tasks = self.curves[stream], []
        chosen = rng.integers(len(curves), size=self.batch_size) if stream == TRAIN else self._scored(stream, index)
        for task in chosen:
            context, targets = self._split(curves[task], rng)
            if stream == NEW_PLACES:
                targets = rng.permutation(self.at_new_places[task])[: self.max_points]
            tasks.append(self._standard(context, targets))
        return Batch.pad(tasks)

    def origins(self, stream: str, index: int) -> list[int]:
        return [self._groups[stream][task] for task in self._scored(stream, index)]

    def _scored(self, stream: str, index: int) -> np.ndarray:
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
        dim_x = len(self.units.x_shift)
        c, t = (torch.from_numpy(((points - shift) / scale).astype(np.float32)) for points in (context, targets))
        return c[:, :dim_x], c[:, dim_x:], t[:, :dim_x], t[:, dim_x:]

    @classmethod
    def training_limits(cls, arguments: Mapping[str, Any]) -> TrainingLimits:
        return TrainingLimits(forecasts_only=arguments.get("context") == "prefix")

    def source(self) -> dict[str, Any]:
        tasks = {split: len(curves) for split, curves in self.curves.items()}
        source = {"task": self.path.stem, "name": self.path.name, "official": True, "tasks": tasks}
        if self._held_out:
            source["held_out"] = self._held_out
        return source | {"left_out": self.contents.left_out}

    def digest(self, streams: Iterable[str]) -> str:
        curves = self.curves | {NEW_PLACES: self.at_new_places}
        return digest_of(curve.tobytes() for stream in streams for curve in curves[stream])

    def content_digest(self) -> str:
        dealt = list(zip(self.contents.curves, self._sides, strict=True))
        return digest_of(curve.tobytes() for stream in (TRAIN, VAL, TEST) for curve, side in dealt if side == stream)

    def preview(self, condition: Condition) -> dict[str, Any] | None:
        names = [self.x[source] for source in self.contents.encoding.sources]
        return task_preview(self, condition, names, self.y)
