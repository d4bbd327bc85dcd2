"""The batch stream under every DataModule."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from lightning.pytorch import LightningDataModule
from torch.distributions import Distribution
from torch.utils.data import DataLoader
from torchmetrics import Metric

from np_lightning.batch import Batch
from np_lightning.data.preview import task_preview
from np_lightning.data.stream import TrainingIndices, batch_loader
from np_lightning.errors import UsageError, require_positive
from np_lightning.runtime.seeding import stream_rng
from np_lightning.storage import checkpoint_format
from np_lightning.storage.training_limits import TrainingLimits
from np_lightning.storage.units import Units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRAIN, VAL = "train", "val"
# Validation and test tasks never depend on the training seed.
EVALUATION_SEED = 0
EVAL_BATCH_SIZE, STRETCHED_TARGETS = 16, 32
BATCHES_SAMPLED_FOR_SHAPES = 100

Condition = Callable[..., Callable[..., Distribution]]
#: What a setting decides: the test tasks, the weights alone, how much of the same is taken, or where the data lies.
#: "operation" decides only where and how fast a run goes, and may change between its starts.
Role = Literal["task", "training", "amount", "place", "operation"]

#: The methods by which a subclass can change its parent's batches, and by which it can change their source.
MAKE_BATCHES = {"batch", "make_batch", "make_share", "draw", "_draw", "_split", "_standard"}
MAKE_BATCHES |= {"on_before_batch_transfer", "on_after_batch_transfer", "val_dataloader", "test_dataloader"}
LOAD_DATA = {"setup", "load", "list_images", "_read"}
#: What a task says of its batches without looking at them.
CLAIMS = ("baselines", "exact_prediction", "stretched_batch", "preview", "training_limits", "padded_shapes")


class TaskDataModule(LightningDataModule):
    """Tasks in which every batch is a function of seed, stream and index.

    That makes a resumed run exact and needs no state in a checkpoint. A subclass sets ``dim_x`` and
    ``dim_y`` in its constructor, and writes ``make_batch`` and ``num_batches``.

    A subclass that changes its parent's batches is a new task. It inherits none of the parent's ``CLAIMS``, such as
    baselines or a picture, and is never the official form of a benchmark.

    Args:
        batch_size: Tasks in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    dim_x: int
    dim_y: int
    #: The streams that ``test`` scores.
    test_splits: tuple[str, ...] = ("test",)
    #: The arguments that shape training alone. Runs that differ in these are scored on the same task.
    training_settings: ClassVar[tuple[str, ...]] = ()
    #: The roles of arguments with these names. Any other decides the task.
    roles: ClassVar[dict[str, Role]] = {
        "batch_size": "training",
        **dict.fromkeys(("val_batches", "test_batches"), "amount"),
        **dict.fromkeys(("root", "path"), "place"),
        **dict.fromkeys(("num_workers", "cache_dir", "download"), "operation"),
    }
    #: A new argument's value in the stored runs that lack it, where that is not its default.
    former_defaults: ClassVar[dict[str, Any]] = {}
    #: What ``origins`` numbers, in the plural, for summaries and reports.
    origin_name: str = "tasks"
    #: Whether ``yc`` can hold NaN for "not observed". ``fit`` then builds a model that reads it. ``yt`` always can.
    has_gaps: bool = False
    #: Set where batches are standardised from a user's own units. The model keeps it.
    units: Units | None = None
    #: Whether its data may enter a picture, which goes into the record.
    may_be_pictured: bool = True
    #: Set while a run is still being watched or tuned, when a picture must not show the test.
    hides_test: bool = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for claim in CLAIMS:
            if cls._has_outgrown(claim, MAKE_BATCHES):
                setattr(cls, claim, vars(TaskDataModule)[claim])
        if cls._has_outgrown("source", MAKE_BATCHES | LOAD_DATA):
            cls.source = _unofficial(cls.source)  # type: ignore[method-assign, assignment]

    @classmethod
    def changes_data_of(cls, parent: type, methods: set[str] = MAKE_BATCHES) -> bool:
        """Whether a user's class has overridden one of them. Our own subclasses answer for what they inherit."""
        later = cls.__mro__[: cls.__mro__.index(parent)]
        return any(methods & set(vars(each)) for each in later if not each.__module__.startswith("np_lightning."))

    @classmethod
    def _has_outgrown(cls, claim: str, methods: set[str]) -> bool:
        owner = next(each for each in cls.__mro__ if claim in vars(each))
        had_data = getattr(owner, "make_batch", TaskDataModule.make_batch) is not TaskDataModule.make_batch
        return had_data and cls.changes_data_of(owner, methods)

    def __init__(self, batch_size: int = 16, num_workers: int = 0) -> None:
        super().__init__()
        require_positive(batch_size=batch_size)
        if num_workers < 0:
            raise UsageError(f"num_workers must not be negative, got {num_workers}.")
        self.save_hyperparameters(logger=False)  # collects the subclass's arguments too
        checkpoint_format.keep_own_arguments(self)
        self.batch_size, self.num_workers = batch_size, num_workers
        self.seed = 0
        self.max_eval_batches: int | None = None  # per split, over all devices

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker gets a copy, and has no use for the Trainer, which cannot be pickled."""
        return vars(self) | {"trainer": None}

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        """Batch ``index`` of "train", "val" or a test split, drawing from ``rng`` alone."""
        raise NotImplementedError

    def make_share(self, stream: str, index: int, rng: np.random.Generator, share: slice) -> Batch:
        """One device's tasks of that batch. A subclass may write it to skip the work for the others."""
        return self.make_batch(stream, index, rng).select(share)

    def padded_shapes(self) -> list[tuple[int, int]]:
        """For ``--compile step``: at most four pairs (N, M), of which one should hold each training batch.

        By default they come from the first batches. A later one that fits none is not compiled.
        """
        batches = (self.batch(TRAIN, index) for index in range(BATCHES_SAMPLED_FOR_SHAPES))
        contexts, targets = zip(*((batch.xc.shape[1], batch.xt.shape[1]) for batch in batches), strict=True)
        return [(n, m) for n in _half_and_whole(contexts) for m in _half_and_whole(targets)]

    def num_batches(self, stream: str) -> int:
        """The length of "val" or a test split. Training is endless."""
        raise NotImplementedError

    def source(self) -> dict[str, Any]:
        """For the result record: a key for the task, what the data is, and whether that is its official form."""
        return {"task": type(self).__name__, "name": type(self).__name__, "official": False}

    @classmethod
    def role_of(cls, argument: str) -> Role:
        return "training" if argument in cls.training_settings else cls.roles.get(argument, "task")

    @classmethod
    def shaping_tests(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the constructor's arguments that decide what the test tasks are."""
        return {name: value for name, value in arguments.items() if cls.role_of(name) == "task"}

    @classmethod
    def training_limits(cls, arguments: Mapping[str, Any]) -> TrainingLimits:
        """What a model trained with these arguments has met, so that ``predict`` can warn of anything else."""
        return TrainingLimits()

    def digest(self, streams: Iterable[str]) -> str | None:
        """Tells apart tasks that the arguments do not, as when a file or the code has changed.

        By default it is of each stream's first batch, to three digits, on which all machines agree.
        """
        batches = [self.batch(stream, 0) for stream in streams]
        parts = [part.double() for batch in batches for part in (*batch[:4], *(batch.extras or {}).values())]
        facts = [f"{list(part.shape)} {part.abs().nanmean():.3g} {part.square().nanmean():.3g}" for part in parts]
        return digest_of(fact.encode() for fact in facts)

    def content_digest(self) -> str | None:
        """After ``setup``: of all that was read from a user's own files, so that a run notices when they change."""
        return None

    def origins(self, stream: str, index: int) -> Sequence[int] | np.ndarray | None:
        """For each task of that "val" or test batch, the number of the curve, group or image that it was drawn from.

        Intervals count tasks of one origin as one. None if every task is a fresh draw.
        """
        return None

    def baselines(self, stream: str, num_batches: int) -> dict[str, float]:
        """Scores of reference methods, log-likelihoods unless named otherwise, on the first batches of a stream."""
        return {}

    def task_metrics(self) -> dict[str, Metric]:
        """Further torchmetrics that every model is scored with, as a run's ``metrics`` are."""
        return {}

    def exact_prediction(self, stream: str, index: int) -> Distribution | None:
        """For ``diagnose``: the best prediction for that batch, where it is known."""
        return None

    def stretched_batch(
        self, rng: np.random.Generator, num_context: int, width: float = 1.0
    ) -> tuple[Batch, Distribution | None] | None:
        """For ``diagnose``: test tasks with that many context points, whose inputs' range is ``width`` times the usual.

        Also their best prediction, where it is known. None if the task has no such form.
        """
        return None

    def preview(self, condition: Condition) -> "Figure | dict[str, Any] | None":
        """The task's picture of a model, whose ``condition`` this is. With one or two inputs there is one by default.

        Return a matplotlib figure for one of your own, or None for none. Our tasks return plain arrays.
        """
        return task_preview(self, condition) if self.may_be_pictured else None

    def absolute_root(self, root: str | Path) -> Path:
        """Resolve the ``root`` argument, so that a checkpoint finds its data from any working directory."""
        path = Path(root).expanduser().resolve()
        self.hparams["root"] = str(path)
        return path

    def batch(self, stream: str, index: int) -> Batch:
        return self.make_batch(
            stream, index, stream_rng(self.seed if stream == TRAIN else EVALUATION_SEED, stream, index)
        )

    def num_eval_batches(self, stream: str) -> int:
        return min(self.num_batches(stream), self.max_eval_batches or self.num_batches(stream))

    def train_dataloader(self) -> DataLoader:
        rank, world_size = self._ranks()
        self.check_shared_by(world_size)
        # Each rank takes its share of the same batch, so the number of devices never changes the tasks.
        make = partial(self._share, slice(rank, None, world_size)) if world_size > 1 else partial(self.batch, TRAIN)
        return batch_loader(make, TrainingIndices(self.trainer), self.num_workers, self.trainer)

    def check_shared_by(self, devices: int) -> None:
        if self.batch_size % devices:
            raise UsageError(f"{devices} devices cannot share a batch_size of {self.batch_size} evenly.")

    def val_dataloader(self) -> dict[str, DataLoader]:
        return {VAL: self._eval_loader(VAL)}

    def test_dataloader(self) -> dict[str, DataLoader]:
        return {split: self._eval_loader(split) for split in self.test_splits}

    def _eval_loader(self, stream: str) -> DataLoader:
        rank, world_size = self._ranks()
        length = self.num_eval_batches(stream)
        # Ranks take turns. Those left over in the last round get None: repeating a batch would bias the score.
        indices = [start + rank if start + rank < length else None for start in range(0, length, world_size)]
        return batch_loader(partial(self.batch, stream), indices, self.num_workers, self.trainer)

    def _share(self, share: slice, index: int) -> Batch:
        latest = next(cls for cls in type(self).__mro__ if {"batch", "make_batch", "make_share"} & set(vars(cls)))
        if "make_share" not in vars(latest):  # an inherited one would pass over what a subclass has changed
            return self.batch(TRAIN, index).select(share)
        return self.make_share(TRAIN, index, stream_rng(self.seed, TRAIN, index), share)

    def _ranks(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)


def _unofficial(inherited: Callable[[Any], dict[str, Any]]) -> Callable[[Any], dict[str, Any]]:
    def source(data: TaskDataModule) -> dict[str, Any]:
        found = inherited(data)
        name = found["name"].removeprefix(f"{type(data).__name__}, from ")
        return found | {"name": f"{type(data).__name__}, from {name}", "official": False}

    return source


def digest_of(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()[:12]


def draw_sizes(max_points: int, rng: np.random.Generator) -> tuple[int, int]:
    """N uniform on [3, P - 3) and M on [3, P - N). One pair serves a whole batch."""
    num_context = int(rng.integers(3, max_points - 3))
    return num_context, int(rng.integers(3, max_points - num_context))


def check_max_points(max_points: int) -> None:
    if max_points < 7:
        raise UsageError(f"max_points must be at least 7, to leave 3 context points and 3 targets, got {max_points}.")


def shapes_within(max_points: int) -> list[tuple[int, int]]:
    """Four pairs (N, M) that between them hold all that ``draw_sizes`` draws."""
    limits = sorted({max(3, math.ceil((max_points - 4) * quarters / 4)) for quarters in (1, 2, 3, 4)})
    return [(n, max_points - 2 - below) for below, n in zip([2, *limits], limits, strict=False)]


def _half_and_whole(sizes: tuple[int, ...]) -> list[int]:
    if min(sizes) == max(sizes):
        return [max(sizes)]
    whole = math.ceil(1.1 * max(sizes))  # room for what the sample has missed
    return [whole // 2, whole]
