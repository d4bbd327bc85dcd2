"""Each test task's score, kept beside its record for paired comparisons: NAME.json has NAME.scores.npz."""

import io
import zipfile
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, distributed

from np_lightning.data.base import digest_of
from np_lightning.storage.files import write_bytes
from np_lightning.storage.ownership import refuse_foreign


class SplitScores(NamedTuple):
    """In the order of the tasks."""

    score: np.ndarray  # log-likelihood per target
    batch: np.ndarray  # the number of the task's batch


class KeepTaskScores(Callback):
    def __init__(self) -> None:
        self.splits: dict[str, SplitScores] = {}

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._batches: list[tuple[int, int, np.ndarray]] = []

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if isinstance(outputs, Tensor):
            index = batch_idx * trainer.world_size + trainer.global_rank  # the ranks take turns
            self._batches.append((dataloader_idx, index, outputs.float().cpu().numpy()))

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        ranks = [self._batches] * trainer.world_size
        if trainer.world_size > 1:
            distributed.all_gather_object(ranks, self._batches)
        found, names = defaultdict(list), list(pl_module.scores)
        for split, index, scores in sorted((each for rank in ranks for each in rank), key=lambda each: each[:2]):
            found[names[split]].append((scores, np.full(len(scores), index, np.int32)))
        self.splits = {name: SplitScores(*map(np.concatenate, zip(*each, strict=True))) for name, each in found.items()}


def file_beside(record: Path) -> Path:
    return record.with_name(record.name.removesuffix(".json") + ".scores.npz")


def require_own_task_scores(record: Path) -> None:
    if (file := file_beside(record)).exists():
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
            if {name.split(".")[-2] for name in archive.namelist() if "." in name} == set(SplitScores._fields):
                return
        refuse_foreign([file], "--out")


def write_task_scores(record: Path, splits: dict[str, SplitScores]) -> str:
    """Returns the file's digest, by which its record knows it from another run's."""
    content = io.BytesIO()
    arrays: Any = {f"{split}.{name}": part for split, each in splits.items() for name, part in each._asdict().items()}
    np.savez_compressed(content, **arrays)
    write_bytes(file_beside(record), content.getvalue())
    return digest_of([content.getvalue()])


def read_task_scores(record: dict[str, Any]) -> dict[str, SplitScores] | None:
    """None unless they lie beside the record's file."""
    path = getattr(record, "path", None)
    if not (path and record.get("task_scores") and file_beside(path).is_file()):
        return None
    content = file_beside(path).read_bytes()
    return _parsed(content, tuple(record["scores"])) if digest_of([content]) == record["task_scores"] else None


@lru_cache(maxsize=64)
def _parsed(content: bytes, splits: tuple[str, ...]) -> dict[str, SplitScores]:
    arrays = np.load(io.BytesIO(content))
    return {split: SplitScores(*(arrays[f"{split}.{name}"] for name in SplitScores._fields)) for split in splits}
