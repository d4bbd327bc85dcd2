"""A batch of tasks, and the operations on its masks."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


class Batch(NamedTuple):
    """B tasks. A mask is True at real points; None means that nothing is padding. NaN in an output is a gap."""

    xc: Tensor  # [B, N, dx]
    yc: Tensor  # [B, N, dy]
    xt: Tensor  # [B, M, dx]
    yt: Tensor  # [B, M, dy]
    context_mask: Tensor | None = None  # [B, N]
    target_mask: Tensor | None = None  # [B, M]
    # Where it is known, the true distribution of yt given the context. A loss can average over it.
    yt_mean: Tensor | None = None  # [B, M, dy]
    yt_std: Tensor | None = None  # [B, M, dy]
    # Where yc has been corrupted, what it held before. A loss can ask for it back.
    yc_clean: Tensor | None = None  # [B, N, dy]
    # Further inputs by name, such as a second context set or a grid, for an ``encode`` that asks for them.
    extras: dict[str, Tensor] | None = None  # each [B, ...]
    # How many targets each value of yt counts for. By default 1 / dy, and ones make scores per value.
    value_counts: Tensor | None = None  # [B, M, dy]

    @classmethod
    def split(cls, x: Tensor, y: Tensor, num_context: int) -> "Batch":
        """The first ``num_context`` points of each task become its context, the rest its targets."""
        xc, xt = (part.float().contiguous() for part in x.tensor_split([num_context], dim=1))
        yc, yt = (part.float().contiguous() for part in y.tensor_split([num_context], dim=1))
        return cls(xc, yc, xt, yt)

    @classmethod
    def pad(cls, tasks: Sequence[tuple[Tensor, Tensor, Tensor, Tensor]]) -> "Batch":
        """Stack ``(xc, yc, xt, yt)`` tasks of different sizes, each part of shape [points, size]."""
        xc, yc, xt, yt = (pad_sequence(list(parts), batch_first=True) for parts in zip(*tasks, strict=True))
        context_mask, target_mask = (
            pad_sequence([task[part].new_ones(len(task[part]), dtype=torch.bool) for task in tasks], batch_first=True)
            for part in (0, 2)
        )
        return cls(xc, yc, xt, yt, context_mask, target_mask)

    def with_extras(self, **extras: Tensor) -> "Batch":
        """With those further inputs too. As in ``split``, float64 becomes float32."""
        cast = {name: part.float() if _is_float64(part) else part for name, part in extras.items()}
        return self._replace(extras=(self.extras or {}) | cast)

    def select(self, tasks: slice | Tensor) -> "Batch":
        parts: dict = {name: part[tasks] for name, part in self._asdict().items() if isinstance(part, Tensor)}
        return self._replace(**parts, extras=self.extras and {name: part[tasks] for name, part in self.extras.items()})

    def padded_to(self, num_context: int, num_targets: int) -> "Batch":
        """With zeros up to those sizes, and both masks. The extras stay as they are."""
        masked = self._replace(
            context_mask=full_mask(self.xc, self.context_mask), target_mask=full_mask(self.xt, self.target_mask)
        )
        parts: dict = {}
        for name, part in masked._asdict().items():
            if isinstance(part, Tensor):
                size = num_context if name in ("xc", "yc", "yc_clean", "context_mask") else num_targets
                # Not F.pad, which keeps the strides of a part that is full: a compiled graph depends on them.
                parts[name] = part.new_zeros((len(part), size, *part.shape[2:]))
                parts[name][:, : part.shape[1]] = part
        return self._replace(**parts)

    def with_context_as_targets(self) -> "Batch":
        """The same context, asked to predict the context points and then the targets."""
        mask = None
        if self.context_mask is not None or self.target_mask is not None:
            mask = torch.cat([full_mask(self.xc, self.context_mask), full_mask(self.xt, self.target_mask)], dim=1)
        xt, yt = torch.cat([self.xc, self.xt], dim=1), torch.cat([self.yc, self.yt], dim=1)
        batch = Batch(self.xc, self.yc, xt, yt, self.context_mask, mask, extras=self.extras)
        if self.yt_mean is None or self.yt_std is None:
            return batch
        return batch._replace(
            yt_mean=torch.cat([self.yc, self.yt_mean], dim=1), yt_std=torch.cat([0 * self.yc, self.yt_std], dim=1)
        )

    def observed(self) -> Tensor:
        """[B, M, dy]: the values of ``yt`` that are scored."""
        return observed_values(self.yt, self.target_mask)

    def count_targets(self) -> Tensor:
        """[B]. A target counts by the share of its outputs that are observed. It is never zero, as it is a divisor."""
        if self.value_counts is not None:
            return self.value_counts.where(self.observed(), 0).sum(dim=(1, 2)).where(self.scored_tasks(), 1)
        return self.observed().sum(dim=(1, 2)).clamp_min(1).to(self.yt.dtype) / self.yt.shape[-1]

    def scored_tasks(self) -> Tensor:
        """[B], False for a task with no observed target."""
        return self.observed().flatten(1).any(dim=1)


class Survey(NamedTuple):
    """What a model may know of all of a table's training tasks at once, standardised as its batches are."""

    inputs: Tensor  # [n, dx], a sample of the distinct ones
    recurring: Tensor  # [k, dx], those that several tasks have, the most frequent first
    spread: Tensor  # [dy], the std of each output within a task
    places: int  # the number of distinct inputs
    rows: int


def _is_float64(part: object) -> bool:
    return isinstance(part, Tensor) and part.dtype == torch.float64


def full_mask(points: Tensor, mask: Tensor | None) -> Tensor:
    """[B, N] for points of shape [B, N, d], all True where there is no mask."""
    return points.new_ones(points.shape[:2], dtype=torch.bool) if mask is None else mask.to(points.device)


def observed_values(y: Tensor, mask: Tensor | None) -> Tensor:
    """[..., B, N, dy], False at padding and gaps."""
    return ~y.isnan() if mask is None else ~y.isnan() & mask[..., None].to(y.device)


def observed_points(y: Tensor, mask: Tensor | None) -> Tensor:
    """[B, N], True for real points with at least one observed output."""
    return observed_values(y, mask).any(dim=-1)


def observed_mean(values: Tensor, seen: Tensor) -> Tensor:
    """[..., B, M, dy] -> [..., B], over those that ``seen`` [B, M, dy] marks, or zero where it marks none."""
    return values.where(seen, 0).sum(dim=(-2, -1)) / seen.sum(dim=(-2, -1)).clamp_min(1)


def zero_padding(points: Tensor, mask: Tensor | None) -> Tensor:
    """Clear the padding of [..., B, N, d]. It may hold NaN, which a weight of zero would not remove."""
    return points if mask is None else torch.where(mask[..., None].to(points.device), points, 0.0)


def masked_mean(points: Tensor, mask: Tensor | None) -> Tensor:
    """[..., B, N, d] -> [..., B, d]"""
    if mask is None:
        return points.mean(dim=-2)
    return zero_padding(points, mask).sum(dim=-2) / mask.sum(dim=-1, keepdim=True)


def seen_limits(points: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """The least and greatest seen value of each column of [B, N, d], each [B, 1, d], or zeros where none is seen."""
    low = points.where(seen, torch.inf).amin(dim=1, keepdim=True)
    high = points.where(seen, -torch.inf).amax(dim=1, keepdim=True)
    return low.nan_to_num(posinf=0), high.nan_to_num(neginf=0)
