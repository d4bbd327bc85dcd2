"""The scores of the paper's Tables 2 to 6."""

import csv
from functools import cache
from pathlib import Path

from np_lightning.data import TaskDataModule
from np_lightning.models import MODELS, NeuralProcess
from np_lightning.records.identity import own_name
from np_lightning.records.packaged import nearest_task
from np_lightning.storage.checkpoint_format import spec_of


@cache
def published_cells() -> dict[tuple[str, str, str], tuple[float, float | None]]:
    """The mean and any spread, by task, split and label."""
    cells = {}
    for row in csv.DictReader(Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines()):
        label = f"{row['model']} ({row['num_latents']})" if row["num_latents"] else row["model"]
        cells[row["task"], row["split"], label] = float(row["mean"]), float(row["spread"]) if row["spread"] else None
    return cells


def published_level(model: NeuralProcess, data: TaskDataModule) -> float | None:
    """The log-likelihood of this model, or of the one that it extends, on the test split that is like the training."""
    task, differences = nearest_task(type(data), data.shaping_tests(spec_of(data)["init_args"]))
    ours = next((cls for cls in type(model).__mro__ if cls in MODELS), None)
    split = data.test_splits[0]
    if task is None or differences or ours is None or data.hparams.get("kernel", split) != split:
        return None
    latents = model.hparams.get("num_latents")
    label = own_name(ours) if latents is None else f"{own_name(ours)} ({latents})"
    cell = published_cells().get((task, split, label))
    return None if cell is None else cell[0]
