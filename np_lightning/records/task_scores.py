"""Each test task's score, kept beside its record for paired comparisons: NAME.json has NAME.scores.npz."""

import io
import zipfile
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from lightning.pytorch import Callback, Trainer
from torch import Tensor, distributed

from np_lightning.data.base import TaskDataModule, digest_of
from np_lightning.migrations.records import former_origins
from np_lightning.storage.files import write_bytes
from np_lightning.storage.ownership import refuse_foreign


class SplitScores(NamedTuple):
    """In the order of the tasks."""

    score: np.ndarray  # log-likelihood per target
    batch: np.ndarray  # the number of the task's batch
    origin: np.ndarray  # the number of the curve, group or image that it was drawn from, or else its own


class KeepTaskScores(Callback):
    """Of a test, or of a validation that is not part of training."""

    def __init__(self) -> None:
        self.splits: dict[str, SplitScores] = {}
        self._batches: list[tuple[int, int, np.ndarray, np.ndarray]] = []  # split, index, scores and whose they are

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if isinstance(outputs, Tensor) and trainer.state.fn != "fit":
            index = batch_idx * trainer.world_size + trainer.global_rank  # the ranks take turns
            scored = batch.scored_tasks().cpu().numpy()
            self._batches.append((dataloader_idx, index, outputs.float().cpu().numpy(), scored))

    def on_test_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.state.fn == "fit":
            return
        ranks = [self._batches] * trainer.world_size
        if trainer.world_size > 1:
            distributed.all_gather_object(ranks, self._batches)
        found, names = defaultdict(list), list(pl_module.scores)
        for split, _, scores, scored in sorted((each for rank in ranks for each in rank), key=lambda each: each[:2]):
            found[names[split]].append((scores, scored))
        self.splits = {split: _numbered(trainer.datamodule, split, batches) for split, batches in found.items()}
        self._batches = []

    on_validation_batch_end = on_test_batch_end
    on_validation_end = on_test_end


def _numbered(data: TaskDataModule, split: str, batches: list[tuple[np.ndarray, np.ndarray]]) -> SplitScores:
    """Each batch has its scores, and which of its tasks have one."""
    scores, scored = zip(*batches, strict=True)
    score = np.concatenate(scores)
    batch = np.repeat(np.arange(len(batches), dtype=np.int32), [len(each) for each in scores])
    if data.origins(split, 0) is None:
        return SplitScores(score, batch, np.arange(len(score)))
    origins = np.concatenate([data.origins(split, index) for index in range(len(batches))])
    return SplitScores(score, batch, origins[np.concatenate(scored)])


def file_beside(record: Path) -> Path:
    return record.with_name(record.name.removesuffix(".json") + ".scores.npz")


def require_own_task_scores(record: Path) -> None:
    if (file := file_beside(record)).exists():
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
            parts = {name.split(".")[-2] for name in archive.namelist() if "." in name}
            if parts | {"origin"} == set(SplitScores._fields):
                return
        refuse_foreign([file], "--out")


def write_task_scores(record: Path, splits: dict[str, SplitScores]) -> str:
    """Returns the file's digest, by which its record knows it from another run's."""
    content = io.BytesIO()
    arrays: Any = {f"{split}.{name}": part for split, each in splits.items() for name, part in each._asdict().items()}
    np.savez_compressed(content, **arrays)
    write_bytes(file_beside(record), content.getvalue())
    return digest_of([content.getvalue()])


def read_task_scores(record: dict[str, Any]) -> dict[str, SplitScores]:
    """Empty unless they lie beside the record's file, and it is known which of them are independent."""
    path = getattr(record, "path", None)
    if not (path and record.get("task_scores") and file_beside(path).is_file()):
        return {}
    content = file_beside(path).read_bytes()
    if digest_of([content]) != record["task_scores"]:
        return {}
    arrays, splits = _parsed(content), {}
    for split in record["scores"]:
        score, batch = arrays[f"{split}.score"], arrays[f"{split}.batch"]
        if (origin := arrays.get(f"{split}.origin", former_origins(record, len(score)))) is None:
            return {}
        splits[split] = SplitScores(score, batch, origin)
    return splits


@lru_cache(maxsize=64)
def _parsed(content: bytes) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(content)))
