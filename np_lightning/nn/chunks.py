"""Answering many queries in bounded memory, inside a model."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

#: Points of each task that pass through a block at once, which bounds the memory of large contexts and queries.
CHUNK = 4096


def over_chunks(answer: Callable[[Tensor], Sequence[Tensor]], xt: Tensor, size: int) -> list[Tensor]:
    """``answer`` gives a head's parameters [..., m, dy] for ``size`` targets at most. These are those of all M."""
    return [torch.cat(parts, dim=-2) for parts in zip(*map(answer, xt.split(size, dim=1)), strict=True)]
