"""The picture of any task with one or two inputs: a model's predictions on three of its validation tasks."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

from np_lightning.batch import Batch, full_mask
from np_lightning.distributions import Prediction
from np_lightning.distributions.marginals import as_prediction
from np_lightning.distributions.supports import bounds
from np_lightning.errors import collecting_warnings
from np_lightning.metrics import has_intervals
from np_lightning.storage.pixels import packed
from np_lightning.storage.units import Units

if TYPE_CHECKING:
    from np_lightning.data.base import Condition, TaskDataModule

PANELS = 3
#: Along each input, by the number of inputs.
GRID_POINTS = {1: 128, 2: 32}
#: A joint model's cost grows with the square of a query's size, and a record's size with the points that it shows.
QUERY_SIZE, MAX_SHOWN = 128, 300


def task_preview(
    data: TaskDataModule, condition: Condition, x_names: Sequence[str] = (), y_names: Sequence[str] = ()
) -> dict[str, Any] | None:
    """The panels take turns among the outputs. Each has a batch of its own, since a batch shares one context size."""
    if data.dim_x not in GRID_POINTS:
        return None
    x_names, y_names = x_names or _names("x", data.dim_x), y_names or _names("y", data.dim_y)
    examples = []
    try:
        for panel in range(PANELS):
            batch, output = data.batch("val", panel % data.num_batches("val")), panel % data.dim_y
            task = panel % len(batch.xc)
            of_task = partial(condition, **batch.select(slice(task, task + 1)).extras or {})
            example = _example(_one_task(batch, task, data.units), output, of_task)
            examples.append(example | {"axes": [*x_names, y_names[output]]})
    except Exception as error:  # a model may answer only its task's own targets, and that must not end its run
        warnings.warn(f"No picture was drawn. Give the task a `preview` of its own. Cause: {error!r}", stacklevel=2)
        return None
    return {"kind": "curves" if data.dim_x == 1 else "surfaces", "examples": examples}


def _names(letter: str, count: int) -> list[str]:
    return [letter] if count == 1 else [letter + subscript for subscript in "₁₂₃"[:count]]


def _one_task(batch: Batch, task: int, units: Units | None) -> list[Tensor]:
    """xc, yc, xt and yt, each [points, size], without padding and in the units that ``condition`` takes."""
    parts = []
    for x, y, mask in ((batch.xc, batch.yc, batch.context_mask), (batch.xt, batch.yt, batch.target_mask)):
        real = full_mask(x, mask)[task]
        x, y = x[task, real].double(), y[task, real].double()
        if units:
            x = x * x.new_tensor(units.x_scale) + x.new_tensor(units.x_shift)
            y = y * y.new_tensor(units.y_scale) + y.new_tensor(units.y_shift)
        parts += [x, y]
    return parts


def _example(task: list[Tensor], output: int, condition: Condition) -> dict[str, Any]:
    xc, yc, xt, yt = task
    sides = [_across(column, GRID_POINTS[xc.shape[1]]) for column in torch.cat([xc, xt]).T]
    grid = torch.cartesian_prod(*sides).reshape(-1, len(sides))
    with collecting_warnings():  # the picture spans the whole task, whatever the model is for
        predict = condition(xc[None], yc[None])
        meanings, parts = zip(*(_lines(as_prediction(predict(x[None]))) for x in grid.split(QUERY_SIZE)), strict=True)
    lines = {name: torch.cat([part[name][0, :, output] for part in parts]).cpu().double() for name in parts[0]}
    example: dict[str, Any] = {"meaning": meanings[0], "context_size": int((~yc[:, output].isnan()).sum())}
    example["xc"], example["yc"] = _shown(xc, yc[:, output])
    example["xt"], example["yt"] = _shown(xt, yt[:, output])
    if len(sides) == 1:
        return example | {"x": _listed(sides[0])} | {name: _listed(line) for name, line in lines.items()}
    if "low" in lines:
        lines["width"] = lines.pop("high") - lines.pop("low")
    example["extent"] = []  # a pixel reaches half a step beyond its node
    for side in sides:
        half_step = (side[1] - side[0]).item() / 2
        example["extent"] += [side[0].item() - half_step, side[-1].item() + half_step]
    return example | {name: packed(line.view(len(sides[0]), -1).T) for name, line in lines.items()}


def _across(values: Tensor, count: int) -> Tensor:
    low, high = values.min().item(), values.max().item()
    margin = 0.5 if low == high else 0
    return torch.linspace(low - margin, high + margin, count, dtype=torch.float64)


def _lines(prediction: Prediction) -> tuple[str, dict[str, Tensor]]:
    """What the centre is, and at each point that centre and the ends of any 90% interval, each [1, M, dy]."""
    if has_intervals(prediction):
        return "mean", {"centre": prediction.mean, "low": prediction.icdf(0.05), "high": prediction.icdf(0.95)}
    if prediction.is_ordered:
        return "probability of 1", {"centre": prediction.mean}
    _, last = bounds(prediction.support)
    chances = torch.stack([prediction.probability(label) for label in range(cast(int, last) + 1)])
    return "likeliest class", {"centre": chances.argmax(dim=0)}


def _shown(x: Tensor, y: Tensor) -> tuple[list, list]:
    rows = (~y.isnan()).nonzero()[:, 0]
    rows = rows[:: len(rows) // MAX_SHOWN + 1]
    columns = [_listed(column) for column in x[rows].T]
    return columns[0] if len(columns) == 1 else columns, _listed(y[rows])


def _listed(values: Tensor) -> list[float]:
    """To four digits of their range, so that neither timestamps nor tiny values lose their shape."""
    spread = (values.max() - values.min()).item() if len(values) else 0
    if not 0 < spread < math.inf:
        return values.tolist()
    return [round(value, 3 - math.floor(math.log10(spread))) for value in values.tolist()]
