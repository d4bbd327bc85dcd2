"""Answering many queries in bounded memory, inside a model."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

#: Points of each task that pass through a block at once, which bounds the memory of large contexts and queries.
CHUNK = 4096


def chunks_of(points: Tensor, size: int) -> Sequence[Tensor]:
    """Along the points of [B, N, ...]. An exported graph has no loop, and takes them all at once."""
    return [points] if torch.compiler.is_exporting() else points.split(size, dim=1)


def over_chunks(answer: Callable[[Tensor], Sequence[Tensor]], xt: Tensor, size: int) -> list[Tensor]:
    """``answer`` gives a head's parameters [..., m, dy] for ``size`` targets at most. These are those of all M."""
    return [torch.cat(parts, dim=-2) for parts in zip(*map(answer, chunks_of(xt, size)), strict=True)]
