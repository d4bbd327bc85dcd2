"""KernelNP: exact kernel algebra as a layer, with the choice of kernel and the shape of the errors learned."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from np_lightning.batch import Batch, full_mask, seen_limits
from np_lightning.distributions import normal_log_density
from np_lightning.errors import require_positive, warn_where
from np_lightning.kernel.experts import Answer
from np_lightning.kernel.layer import KernelLayer, Reading, student_log_density
from np_lightning.kernel.screening import copies, wild_values
from np_lightning.mixture import CorrelatedMixture
from np_lightning.models.base import NeuralProcess
from np_lightning.models.inputs import warn_if_beyond, warn_if_constant
from np_lightning.runtime.devices import float64_device

#: A point's loss grows only logarithmically past this, in units of its context's std.
LARGEST_PLAIN_LOSS = 5.0
#: In the loss, beside the prediction's own: its mean and std as one Gaussian, the kernel layer's, and the evidence.
GAUSSIAN_SHARE, KERNEL_SHARE, EVIDENCE_SHARE = 0.3, 0.3, 0.1


class State(NamedTuple):
    """Each output of each task is a series of its own: S = B dy of them."""

    x_limits: tuple[Tensor, Tensor]  # [B, 1, d]
    centre: Tensor  # [S, 1]
    spread: Tensor  # [S, 1], zero where the outputs do not vary
    fallback_std: Tensor  # [S, 1], for those
    readings: list[tuple[Tensor, Reading]]  # each of the series that it names


class KernelNP(NeuralProcess):
    """For tables on any scale. It takes up to ``dim_x`` inputs, and NaN in ``yc`` means "not observed".

    Copies of a row count once, and a wild value is left out with a warning. Predictions also have a ``covariance``.

    Args:
        dim_x: The most inputs that it takes.
        dim_y: Outputs, which it predicts apart from each other.
        width: Hidden size of the learned parts.
        num_rounds: Rounds in which the kernel's parameters are refined.
        num_components: Gaussians in the mixture that predicts each output.
        max_exact: A larger context is summarised by this many inducing points, in linear time and memory.
    """

    accepts_missing = True
    scales_from_context = True
    static_shapes = False

    def __init__(
        self,
        dim_x: int = 64,
        dim_y: int = 1,
        width: int = 32,
        num_rounds: int = 5,
        num_components: int = 3,
        max_exact: int = 400,
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(width=width, num_rounds=num_rounds, num_components=num_components, max_exact=max_exact)
        self.layer = KernelLayer(width, num_rounds, num_components, max_exact)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> State:
        x, y, seen = self._series(xc, yc, mask)
        seen = seen & ~copies(x, y, seen)
        seen = seen & ~wild_values(y, seen)
        low, high = (limit[..., 0] for limit in seen_limits(y[..., None], seen[..., None]))
        span, count = (high - low).where(high > low, 1), seen.sum(dim=1, keepdim=True).clamp_min(1)
        unit = ((y - low) / span).where(seen, 0)  # whose squares cannot overflow
        mean = unit.sum(dim=1, keepdim=True) / count
        std = (((unit - mean) * seen).square().sum(dim=1, keepdim=True) / count + (high == low)).sqrt()
        y, centre = (unit - mean) / std * seen, low + span * mean

        readings, is_large = [], count[:, 0] > self.layer.max_exact
        seen = seen | (~seen.any(dim=1, keepdim=True) & (torch.arange(x.shape[1], device=x.device) == 0))
        for series in filter(len, [(~is_large).nonzero()[:, 0], *is_large.nonzero()]):
            rows = (~seen[series]).to(torch.uint8).argsort(dim=1, stable=True)[:, : int(count[series].max())]
            with torch.autocast(self.device.type, enabled=False):
                readings.append((series, self.layer.read(*(part[series[:, None], rows] for part in (x, y, seen)))))
        x_limits = seen_limits(self._wide(xc), full_mask(self._wide(xc), mask)[..., None])
        return State(x_limits, centre, span * std * (high > low), centre.abs().clamp_min(1) / count, readings)

    def decode(self, state: State, xt: Tensor, mask: Tensor | None) -> CorrelatedMixture:
        return self._predict(state, xt, mask)[0]

    def loss(self, batch: Batch) -> Tensor:
        state = self.encode(batch.xc, batch.yc, batch.context_mask)
        _, answers, (means, stds, logits) = self._predict(state, batch.xt, batch.target_mask)
        _, y, real = self._series(batch.xt, batch.yt, batch.target_mask)
        y, shares = (y - state.centre) / state.spread.where(state.spread > 0, 1), logits.softmax(dim=0)
        mean = (shares * means).sum(dim=0)
        std = (shares * (stds.square() + (means - mean).square())).sum(dim=0).sqrt()
        own = (logits.log_softmax(dim=0) + normal_log_density(y, means, stds)).logsumexp(dim=0)
        kernel = _joined(state, [torch.stack([each.mean, each.variance]) for each in answers], dim=1)
        per_point = _tempered(-own) + GAUSSIAN_SHARE * _tempered(-normal_log_density(y, mean, std))
        per_point = per_point - KERNEL_SHARE * student_log_density(y, *kernel)
        evidence = _joined(state, [reading.evidence.mean(dim=1) for _, reading in state.readings])
        per_series = (per_point * real).sum(dim=1) / real.sum(dim=1).clamp_min(1) - EVIDENCE_SHARE * evidence
        loss = (per_series * (state.spread[:, 0] > 0)).mean() / (1 + GAUSSIAN_SHARE + KERNEL_SHARE + EVIDENCE_SHARE)
        return loss.to(self.dtype).to(self.device)

    def warn_of_context(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> None:
        warn_if_constant(yc, mask)
        x, y, seen = self._series(xc, yc, mask)
        repeats = copies(x, y, seen)
        many = (4 * repeats.sum(dim=1) > seen.sum(dim=1)).view(-1, self.dim_y)
        warn_where(many, ("task", "output"), "Many context rows are exact repeats of others, and count only once.")
        wild = wild_values(y, seen & ~repeats).unflatten(0, (-1, self.dim_y))
        warn_where(wild, ("task", "output", "point"), "A context value is so far from all others that it is left out.")

    def warn_of_targets(self, state: State, xt: Tensor, mask: Tensor | None) -> None:
        warn_if_beyond(*state.x_limits, self._wide(xt), mask)

    def _predict(
        self, state: State, xt: Tensor, mask: Tensor | None
    ) -> tuple[CorrelatedMixture, list[Answer], list[Tensor]]:
        """Also each reading's answer, and the standardised mixture's parts [K, S, M]."""
        x = self._wide(xt).repeat_interleave(self.dim_y, dim=0)
        with torch.autocast(self.device.type, enabled=False):
            answers, mixtures = zip(
                *(self.layer.answer(each, x[series]) for series, each in state.readings), strict=True
            )
        means, stds, logits = standard = [_joined(state, list(parts), dim=1) for parts in zip(*mixtures, strict=True)]
        own = state.centre + state.spread * means, (state.spread * stds).where(state.spread > 0, state.fallback_std)
        loc, scale, logits = (
            part.unflatten(1, (-1, self.dim_y)).mT.to(xt.dtype).to(xt.device) for part in (*own, logits)
        )
        correlation: Callable[[int, bool], Tensor] = partial(_correlation, state, list(answers), self.dim_y)
        return CorrelatedMixture(loc, scale, logits, mask, correlation), list(answers), standard

    def _series(self, x: Tensor, y: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs [S, N, d], outputs [S, N], and which of those are observed."""
        x, y = self._wide(x), self._wide(y)
        seen = (full_mask(x, mask)[..., None] & ~y.isnan()).mT.flatten(0, 1)
        return x.repeat_interleave(self.dim_y, dim=0), y.mT.flatten(0, 1).where(seen, 0), seen

    def _wide(self, points: Tensor) -> Tensor:
        return points.to(float64_device(self.device)).double()


def _joined(state: State, parts: list[Tensor], dim: int = 0) -> Tensor:
    """One part for each reading, into the order of the series."""
    return torch.cat(parts, dim).index_select(dim, torch.cat([series for series, _ in state.readings]).argsort())


def _correlation(state: State, answers: list[Answer], dim_y: int, block: int, noise: bool) -> Tensor:
    parts = []
    for answer in answers:
        inverse_std = answer.variance.rsqrt().unflatten(1, (-1, block))
        parts.append(answer.covariance(block, noise) * inverse_std[..., None] * inverse_std[..., None, :])
    return _joined(state, parts).unflatten(0, (-1, dim_y))


def _tempered(loss: Tensor) -> Tensor:
    return loss.clamp(max=LARGEST_PLAIN_LOSS) + (loss - LARGEST_PLAIN_LOSS).clamp_min(0).log1p()
