"""TNP-A's predictive distribution: p(y₁ … y_M) = Π p(yᵢ | context, y₁ … yᵢ₋₁)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor

from np_lightning.batch import full_mask, observed_points, observed_values
from np_lightning.distributions import IndependentNormal
from np_lightning.distributions.normal import GaussianMarginals
from np_lightning.nn.attention import Memory
from np_lightning.nn.encoder_layer import EncoderLayer


class Transformer(Protocol):
    """The parts of TNP-A that its prediction runs again for each value that it scores or draws."""

    dim_y: int
    layers: list[EncoderLayer]
    head: Any
    _flags_gaps: bool

    def embed_points(self, x: Tensor, y: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]: ...
    def embed_queries(self, xt: Tensor) -> Tensor: ...
    def target_features(self, state: list[Memory], xt: Tensor) -> Tensor: ...


class AutoregressiveNormal(GaussianMarginals):
    """``log_prob`` teacher-forces, ``sample`` rolls out, and the marginals take each target as the next."""

    def __init__(self, model: Transformer, context: list[Memory], xt: Tensor, mask: Tensor | None) -> None:
        super().__init__((*xt.shape[:2], model.dim_y), mask)
        self.model, self.context, self.xt = model, context, xt

    @cached_property
    def _as_next(self) -> tuple[Tensor, Tensor]:
        return self.model.head(self.model.target_features(self.context, self.xt))

    @property
    def mean(self) -> Tensor:
        return self._as_next[0]

    @property
    def variance(self) -> Tensor:
        return self._as_next[1].square()

    def _log_prob(self, value: Tensor) -> Tensor:
        return self.teacher_forced(value.to(self.xt.dtype)).log_prob(value)

    def teacher_forced(self, shown: Tensor) -> IndependentNormal:
        """Each target's distribution given the values ``shown`` [B, M, dy] of the targets before it.

        A target with a gap is not shown, unless the model reads gaps and some of its outputs are observed.
        """
        if self.model._flags_gaps:
            visible = observed_points(shown, self.mask)
        else:
            visible = observed_values(shown, self.mask).all(dim=-1)
            shown = shown.where(visible[..., None], 0)
        num_targets = self.xt.shape[1]
        # Rows: the M (x, y) tokens, which see up to themselves, then the M (x, 0) tokens, which see strictly before.
        up_to_self = torch.ones(num_targets, num_targets, dtype=torch.bool, device=self.xt.device).tril()
        sees_target = torch.cat([up_to_self, up_to_self.tril(-1)]) & visible[:, None, None]
        tokens = torch.cat([self._embed(self.xt, shown), self.model.embed_queries(self.xt)], dim=1)
        for layer, context in zip(self.model.layers, self.context, strict=True):
            targets = layer.remember(tokens[:, :num_targets], None)
            tokens = layer.read(tokens, _extended(context, targets, sees_target))
        mean, std = self.model.head(tokens[:, num_targets:])
        return IndependentNormal(mean, std, self.mask)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Visit the targets in a random order. Each draw adds its own keys and values to those already kept."""
        copies = torch.Size(sample_shape).numel()

        def repeated(tensor: Tensor) -> Tensor:
            return torch.cat([tensor] * copies)

        xt, real = repeated(self.xt), repeated(full_mask(self.xt, self.mask))
        memories = [Memory(repeated(m.keys), repeated(m.values), repeated(_visible(m))) for m in self.context]
        samples = xt.new_empty(*xt.shape[:2], self.model.dim_y)
        for target in torch.randperm(xt.shape[1]).tolist():
            x = xt[:, target, None]
            y = IndependentNormal(*self.model.head(self.model.target_features(memories, x))).rsample()
            samples[:, target, None] = y
            token = self._embed(x, y)
            for index, layer in enumerate(self.model.layers):
                memories[index] = _extended(
                    memories[index], layer.remember(token, None), real[:, target, None, None, None]
                )
                token = layer.read(token, memories[index])
        return samples.view(self._extended_shape(torch.Size(sample_shape)))

    def _embed(self, x: Tensor, y: Tensor) -> Tensor:
        return self.model.embed_points(x, y, None)[0]


def _visible(memory: Memory) -> Tensor:
    """[B, 1, 1, S]"""
    num_tasks, _, size, _ = memory.keys.shape
    return memory.keys.new_ones(num_tasks, 1, 1, size, dtype=torch.bool) if memory.visible is None else memory.visible


def _extended(memory: Memory, more: Memory, sees_more: Tensor) -> Memory:
    """Append keys and values, of which each query may see those that ``sees_more`` [B, 1, queries, S′] marks."""
    sees_old = _visible(memory).expand(-1, -1, sees_more.shape[2], -1)
    return Memory(
        torch.cat([memory.keys, more.keys], dim=2),
        torch.cat([memory.values, more.values], dim=2),
        torch.cat([sees_old, sees_more], dim=-1),
    )
