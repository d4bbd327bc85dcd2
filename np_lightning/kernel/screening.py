"""Rows that should not count: copies of another row, and wild values. x is [B, N, d], y and masks are [B, N]."""

import torch
from torch import Tensor

from np_lightning.batch import seen_limits

#: A wild value lies this many of the other values' ranges beyond them, and at most one row in ROWS_PER_WILD is one.
WILD_GAP, ROWS_PER_WILD, FEWEST_ROWS = 5, 20, 8


def row_keys(x: Tensor, seen: Tensor) -> Tensor:
    """One number for each row, equal only for equal rows. Unseen rows get infinity."""
    low, high = seen_limits(x, seen[..., None])
    mix = torch.arange(1, x.shape[-1] + 1, device=x.device).to(x.dtype).sin() + 2
    return (((x - low) / (high - low).clamp_min(1e-300)) * mix).sum(dim=-1).where(seen, torch.inf)


def copies(x: Tensor, y: Tensor, seen: Tensor) -> Tensor:
    """Where all rows at an input have the very same output, every one but the first. They would pass for no noise."""
    keys, order = row_keys(x, seen).sort(dim=1, stable=True)
    repeats = torch.cat([torch.zeros_like(seen[:, :1]), keys[:, 1:] == keys[:, :-1]], dim=1)
    group, values = (~repeats).cumsum(dim=1) - 1, y.gather(1, order)
    low, high = (values.scatter_reduce(1, group, values, how, include_self=False) for how in ("amin", "amax"))
    return torch.zeros_like(seen).scatter(1, order, repeats & (low == high).gather(1, group)) & seen


def wild_values(y: Tensor, seen: Tensor) -> Tensor:
    """A few values far beyond all others, unless those are so skewed that the few may be their tail."""
    count, rank = seen.sum(dim=1, keepdim=True), torch.arange(y.shape[1], device=y.device)
    wild = torch.zeros_like(seen)
    for values in (y, -y):
        ordered = values.where(seen, torch.inf).sort(dim=1).values
        least, median = ordered[:, :1], ordered.gather(1, (count - 1).clamp_min(0) // 2)
        # At each rank: is it the last of the ordinary values?
        few_above = (rank < count - 1) & (count - 1 - rank <= (count // ROWS_PER_WILD).clamp_min(1))
        far = ordered.roll(-1, 1) - ordered > WILD_GAP * (ordered - least)
        last = few_above & far & (ordered - median < WILD_GAP * (median - least)) & (count >= FEWEST_ROWS)
        wild |= seen & (values > ordered.where(last, torch.inf).amin(dim=1, keepdim=True))
    return wild
