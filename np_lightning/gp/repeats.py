"""Rows that repeat an input. x is [B, N, d], and y and ``seen`` are [B, N].

Replicates that differ measure the noise. Where they never do, as in a file that was pasted in twice, they would pass
for no noise at all. Such rows then count as one in the choice of the kernel, and in full in the mean.
"""

import torch
from torch import Tensor

from np_lightning.batch import seen_limits

#: Repeats share their error if they differ less than this share as often as any two rows do.
RARELY = 0.2


def row_keys(x: Tensor, seen: Tensor) -> Tensor:
    """One number for each row, equal only for equal rows. Unseen rows get infinity."""
    low, high = seen_limits(x, seen[..., None])
    mix = torch.arange(1, x.shape[-1] + 1, device=x.device).to(x.dtype).sin() + 2
    return (((x - low) / (high - low).clamp_min(1e-300)) * mix).sum(dim=-1).where(seen, torch.inf)


def row_weights(x: Tensor, y: Tensor, seen: Tensor) -> Tensor:
    """One for each seen row. Of rows that share their error, the first has their number and the rest have zero."""
    order, group, is_first = _groups(row_keys(x, seen))
    values, ones = y.gather(1, order), seen.gather(1, order).to(y.dtype)
    low, high = (values.scatter_reduce(1, group, values, how, include_self=False) for how in ("amin", "amax"))
    sizes = torch.zeros_like(y).scatter_add(1, group, ones)
    repeated = (sizes > 1).sum(dim=1, keepdim=True).clamp_min(1)
    differing = ((sizes > 1) & (low < high)).sum(dim=1, keepdim=True) / repeated

    by_value, value_group, _ = _groups(y.where(seen, torch.inf))
    frequencies = torch.zeros_like(y).scatter_add(1, value_group, seen.gather(1, by_value).to(y.dtype))
    by_chance = 1 - (frequencies / ones.sum(dim=1, keepdim=True).clamp_min(1)).square().sum(dim=1, keepdim=True)

    is_shared = (differing < RARELY * by_chance) & (low == high).gather(1, group)
    return torch.zeros_like(y).scatter(1, order, (sizes.gather(1, group) * is_first).where(is_shared, ones))


def _groups(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The order that sorts ``keys``, and in that order the number of each run of equal ones, and its first place."""
    keys, order = keys.sort(dim=1, stable=True)
    is_first = torch.cat([torch.ones_like(keys[:, :1], dtype=torch.bool), keys[:, 1:] != keys[:, :-1]], dim=1)
    return order, is_first.cumsum(dim=1) - 1, is_first
