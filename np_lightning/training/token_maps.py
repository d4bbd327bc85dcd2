"""What a model's pseudo-tokens read and which targets read them, on validation tasks, as a record holds it."""

from typing import Any

import torch
from torch import Tensor

from np_lightning.batch import Batch, full_mask, observed_points
from np_lightning.data import TaskDataModule
from np_lightning.data.base import VAL
from np_lightning.data.images import ImageDataModule
from np_lightning.models import NeuralProcess
from np_lightning.models.attention_weights import attention_weights
from np_lightning.runtime.seeding import seed_torch
from np_lightning.storage.pixels import packed

#: The tasks are the first of whichever of the first batches has the most context points.
BATCHES, TASKS = 8, 4
#: By the number of inputs: the cells of a map along each, and the most tokens that it shows.
CELLS, MAX_SHOWN = {1: 128, 2: 32}, {1: 128, 2: 8}
MAX_TARGETS = 512


@torch.no_grad()
def token_maps(model: NeuralProcess, data: TaskDataModule) -> dict[str, Any] | None:
    """None for a model without pseudo-tokens. A task with more than two inputs gets the counts and no ``picture``."""
    if model.token_roles is None:
        return None
    batches = (data.batch(VAL, index) for index in range(min(BATCHES, data.num_batches(VAL))))
    batch = model._prepared(max(batches, key=lambda each: each.xc.shape[1]))
    tasks = [_without_padding(batch, task) for task in range(min(TASKS, len(batch.xc)))]
    tasks = [task for task in tasks if task.xc.shape[1]]
    counted = [_weights(model, task, torch.cat([task.xt, task.xc], dim=1)[0, :MAX_TARGETS]) for task in tasks]
    if not (counted and all(counted[0])):  # a variant's blocks may have other names, or report no weights
        return None
    in_use = torch.tensor([[tokens_in_use(weights) for weights in blocks] for _, blocks in counted]).mean(dim=0)
    reads, read_by = counted[0]
    unread = [None] * (len(reads) - len(read_by))  # targets may read only the last layers
    found: dict[str, Any] = {"tokens": read_by[0].shape[-1], "in_use": unread + in_use.tolist()}
    if data.dim_x in CELLS and data.may_be_pictured:
        found["picture"] = _picture(model, data, tasks[0])
    return found


def tokens_in_use(weights: Tensor) -> float:
    """The effective rank (Roy and Vetterli, 2007) of the weights [H, M, L] with which targets read L tokens.

    It is 1 if all read the same token or the same blend, and L if each token has as many readers of its own.
    """
    if not weights.isfinite().all():
        return float("nan")
    spectrum = torch.linalg.svdvals(weights.flatten(0, 1).double())
    return torch.special.entr(spectrum / spectrum.sum()).sum().exp().item() if spectrum.any() else 0.0


def _without_padding(batch: Batch, task: int) -> Batch:
    one = batch.select(slice(task, task + 1))
    context, targets = observed_points(one.yc, one.context_mask)[0], full_mask(one.xt, one.target_mask)[0]
    return Batch(one.xc[:, context], one.yc[:, context], one.xt[:, targets], one.yt[:, targets], extras=one.extras)


def _weights(model: NeuralProcess, task: Batch, xt: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """By block: [H, L, N] and [H, M, L], without the weight that goes to nothing."""
    seed_torch(0, "token maps", 0, model.device)
    asked = model.transfer_batch_to_device(task._replace(xt=xt[None]), model.device, 0)
    reads, read_by = model.token_attention(attention_weights(model, asked))
    if not reads:
        return [], []
    points, tokens = task.xc.shape[1], reads[0].shape[2]
    return [each[0, ..., :points].cpu() for each in reads], [each[0, ..., :tokens].cpu() for each in read_by]


def _picture(model: NeuralProcess, data: TaskDataModule, task: Batch) -> dict[str, Any]:
    """Maps [tokens, cells], averaged over heads. A cell has the weight of the context point that is nearest to it."""
    xc, is_image = task.xc[0], isinstance(data, ImageDataModule)
    low, high = torch.cat([xc, task.xt[0]]).aminmax(dim=0)
    count = min(CELLS[2], data.size) if isinstance(data, ImageDataModule) else CELLS[data.dim_x]
    sides = [torch.linspace(*ends, count) for ends in zip(low.tolist(), high.tolist(), strict=True)]
    grid = torch.cartesian_prod(*sides).reshape(-1, data.dim_x).to(xc.dtype)
    nearest = torch.cdist(grid, xc).argmin(dim=1)
    of_tokens, of_targets = _weights(model, task, grid)
    reads, read_by = [each.mean(dim=0)[:, nearest] for each in of_tokens], [each.mean(dim=0).T for each in of_targets]

    by_cell = torch.stack(read_by).sum(dim=0)
    shown = by_cell.sum(dim=1).argsort(descending=True, stable=True)[: MAX_SHOWN[data.dim_x]].sort().values
    if data.dim_x == 1:  # from left to right, by where their readers lie
        shown = shown[(by_cell[shown] @ grid[:, 0].to(by_cell.dtype) / by_cell[shown].sum(dim=1)).argsort(stable=True)]
    x, y = torch.cat([low[None], high[None], xc]).double(), task.yc[0].double()
    if data.units:
        x = x * x.new_tensor(data.units.x_scale) + x.new_tensor(data.units.x_shift)
        y = y * y.new_tensor(data.units.y_scale) + y.new_tensor(data.units.y_shift)
    picture: dict[str, Any] = {"shown": shown.tolist(), "context_size": len(xc)}
    picture["reads"] = [packed(each[shown] / each[shown].amax(dim=1, keepdim=True)) for each in reads]
    picture["read_by"] = [packed(each[shown] / each[shown].max()) for each in read_by]
    if data.dim_x == 1:
        seen = ~y[:, 0].isnan()
        return picture | {"range": x[:2, 0].tolist(), "xc": x[2:][seen, 0].tolist(), "yc": y[seen, 0].tolist()}
    return picture | {"context": packed(y.nanmean(dim=1)[nearest].view(count, count)), "is_image": is_image}
