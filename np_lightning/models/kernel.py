"""KernelNP: exact kernel algebra as a layer, with the choice of kernel and the shape of the errors learned."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from np_lightning.batch import Batch, full_mask, seen_limits
from np_lightning.checks.extrapolation import warn_if_beyond, warn_if_constant
from np_lightning.distributions.normal import normal_log_density
from np_lightning.errors import require_positive, warn_where
from np_lightning.gp.experts import Answer
from np_lightning.gp.layer import KernelLayer, Reading, student_log_density
from np_lightning.gp.outliers import Outliers, Pull, is_explained, outlier_candidates
from np_lightning.gp.repeats import row_weights
from np_lightning.mixture import CorrelatedMixture
from np_lightning.models.base import NeuralProcess
from np_lightning.models.conditioned import Conditioned
from np_lightning.runtime.devices import float64_device

#: A point's loss grows only logarithmically past this, in units of its context's std.
MAX_PLAIN_LOSS = 5.0
#: In the loss, beside the prediction's own: its mean and std as one Gaussian, the kernel layer's, and the evidence.
GAUSSIAN_SHARE, KERNEL_SHARE, EVIDENCE_SHARE = 0.3, 0.3, 0.1
#: The loss takes the stds for 1 + MARGIN / √rows times narrower than they are. Intervals that hold on average over
#: the prior fall short on half of all kinds of table, and the more so the fewer rows tell the kinds apart.
MARGIN = 0.35
#: Outliers of different orders of magnitude hide each other, and each order takes a fit.
MAX_ORDERS = 4


class State(NamedTuple):
    """Each output of each task is a series of its own: S = B dy of them."""

    x_limits: tuple[Tensor, Tensor]  # [B, 1, d]
    centre: Tensor  # [S, 1]
    spread: Tensor  # [S, 1], zero where the outputs do not vary
    fallback_std: Tensor  # [S, 1], for those
    readings: list[tuple[Tensor, Reading]]  # each of the series that it names
    outliers: dict[int, Outliers] | None = None  # by series


class KernelNP(NeuralProcess):
    """For tables on any scale. It takes up to ``dim_x`` inputs, and NaN in ``yc`` means "not observed".

    An outlier that no input explains acts only near itself, with a warning. Predictions also have a ``covariance``.

    Args:
        dim_x: The most inputs that it takes.
        dim_y: Outputs, which it predicts apart from each other.
        width: Hidden size of the learned parts.
        num_rounds: Rounds in which the kernel's parameters are refined.
        num_components: Gaussians in the mixture that predicts each output.
        max_exact: A larger context is summarised by about this many inducing points and each target's nearest rows,
            in linear time and memory.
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

    def without_periods_along(self, inputs: Iterable[int]) -> "KernelNP":
        """A view of this model, with the same weights, that looks for no periodicity along those inputs."""
        view, layer = copy.copy(self), copy.copy(self.layer)
        view._modules, layer.aperiodic_inputs = self._modules | {"layer": layer}, tuple(inputs)
        return view

    def condition(self, xc: Tensor, yc: Tensor, mask: Tensor | None = None, **extras: Tensor) -> Conditioned:
        """The warning of outliers comes last, since only a fit tells whether the inputs explain them."""
        predict = super().condition(xc, yc, mask, **extras)
        flags = torch.zeros(len(xc) * self.dim_y, xc.shape[1], dtype=torch.bool)
        for series, outliers in (predict.state.outliers or {}).items():
            flags[series, outliers.rows.cpu()] = True
        cause = "A context value is far from all others, and no input explains it. It acts only near its own inputs."
        warn_where(flags.unflatten(0, (-1, self.dim_y)), ("task", "output", "point"), cause)
        return predict

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> State:
        x, y, observed = self._series(xc, yc, mask)
        with torch.autocast(self.device.type, enabled=False):
            weights = row_weights(x, y, observed)
            is_outlier = self._unexplained(x, y, weights > 0)
            seen = (weights > 0) & ~is_outlier
            outliers = {
                series: Outliers.of(x[series], y[series], weights[series], is_outlier[series])
                for series in is_outlier.any(dim=1).nonzero()[:, 0].tolist()
            }
            standard, centre, spread = _standardised(y, seen)
            readings = self._read(x, standard, weights * seen)
        x_limits = seen_limits(self._wide(xc), full_mask(self._wide(xc), mask)[..., None])
        fallback_std = centre.abs().clamp_min(1) / seen.sum(dim=1, keepdim=True).clamp_min(1)
        return State(x_limits, centre, spread, fallback_std, readings, outliers)

    def _unexplained(self, x: Tensor, y: Tensor, observed: Tensor) -> Tensor:
        """[S, N]: the outliers that a fit to all rows cannot predict from the others."""
        is_outlier = torch.zeros_like(observed)
        for series in outlier_candidates(y, observed).any(dim=1).nonzero()[:, 0]:
            for _ in range(MAX_ORDERS):
                rows = (observed[series] & ~is_outlier[series]).nonzero()[:, 0]
                own, every = y[series, rows][None], observed[series, rows][None]
                far = outlier_candidates(own, every)[0].nonzero()[:, 0]
                if len(far) == 0:
                    break
                own = _standardised(own, every)[0]
                predictions = self.layer.from_the_others(x[series, rows][None], own, far)
                explained = is_explained(own[0, far], predictions, own.median())
                if explained.all():
                    break
                is_outlier[series, rows[far[~explained]]] = True
        return is_outlier

    def _read(self, x: Tensor, y: Tensor, weights: Tensor) -> list[tuple[Tensor, Reading]]:
        """The small series together, and each large one by itself."""
        is_first = torch.arange(x.shape[1], device=x.device) == 0
        weights = weights + (is_first & ~weights.any(dim=1, keepdim=True))  # an empty series reads one row of zeros
        seen = weights > 0
        readings, count = [], seen.sum(dim=1)
        is_large = count > self.layer.max_exact
        for series in filter(len, [(~is_large).nonzero()[:, 0], *is_large.nonzero()]):
            rows = (~seen[series]).to(torch.uint8).argsort(dim=1, stable=True)[:, : int(count[series].max())]
            readings.append((series, self.layer.read(*(part[series[:, None], rows] for part in (x, y, weights)))))
        return readings

    def decode(self, state: State, xt: Tensor, mask: Tensor | None) -> CorrelatedMixture:
        return self._predict(state, xt, mask, cautious=True)[0]

    def loss(self, batch: Batch) -> Tensor:
        state = self.encode_batch(batch)
        # The head would learn to undo the caution.
        _, answers, (means, stds, logits) = self._predict(state, batch.xt, batch.target_mask, cautious=False)
        _, y, real = self._series(batch.xt, batch.yt, batch.target_mask)
        y, shares = (y - state.centre) / state.spread.where(state.spread > 0, 1), logits.softmax(dim=0)
        count = self._series(batch.xc, batch.yc, batch.context_mask)[2].sum(dim=1, keepdim=True).clamp_min(1)
        mean, stds = (shares * means).sum(dim=0), stds / (1 + MARGIN / count.to(y.dtype).sqrt())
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

    def warn_of_targets(self, state: State, xt: Tensor, mask: Tensor | None) -> None:
        warn_if_beyond(*state.x_limits, self._wide(xt), mask)

    def _predict(
        self, state: State, xt: Tensor, mask: Tensor | None, cautious: bool
    ) -> tuple[CorrelatedMixture, list[Answer], list[Tensor]]:
        """Also each reading's answer, and the standardised mixture's parts [K, S, M]."""
        x = self._wide(xt).repeat_interleave(self.dim_y, dim=0)
        with torch.autocast(self.device.type, enabled=False):
            answers, mixtures = zip(
                *(self.layer.answer(each, x[series], cautious) for series, each in state.readings), strict=True
            )
        means, stds, logits = standard = [_joined(state, list(parts), dim=1) for parts in zip(*mixtures, strict=True)]
        stds = (state.spread * stds).where(state.spread > 0, state.fallback_std)
        parts = [state.centre + state.spread * means, stds, logits]
        of_series: Callable[[int, bool], Tensor] = partial(_correlation, state, list(answers))
        if state.outliers:
            pull = Pull.of(state.outliers, x)
            parts = list(pull.joined(*parts))
            of_series = partial(pull.correlation, parts, of_series)
        loc, scale, logits = (part.unflatten(1, (-1, self.dim_y)).mT.to(xt.dtype).to(xt.device) for part in parts)
        correlation = partial(_by_output, of_series, self.dim_y)
        return CorrelatedMixture(loc, scale, logits, mask, correlation), list(answers), standard

    def _series(self, x: Tensor, y: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs [S, N, d], outputs [S, N], and which of those are observed."""
        x, y = self._wide(x), self._wide(y)
        seen = (full_mask(x, mask)[..., None] & ~y.isnan()).mT.flatten(0, 1)
        return x.repeat_interleave(self.dim_y, dim=0), y.mT.flatten(0, 1).where(seen, 0), seen

    def _wide(self, points: Tensor) -> Tensor:
        return points.to(float64_device(self.device)).double()


def _standardised(y: Tensor, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """y [S, N] in its own units, and its mean and std, each [S, 1]."""
    low, high = (limit[..., 0] for limit in seen_limits(y[..., None], seen[..., None]))
    span, count = (high - low).where(high > low, 1), seen.sum(dim=1, keepdim=True).clamp_min(1)
    unit = ((y - low) / span).where(seen, 0)  # whose squares cannot overflow
    mean = unit.sum(dim=1, keepdim=True) / count
    std = (((unit - mean) * seen).square().sum(dim=1, keepdim=True) / count + (high == low)).sqrt()
    return (unit - mean) / std * seen, low + span * mean, span * std * (high > low)


def _joined(state: State, parts: list[Tensor], dim: int = 0) -> Tensor:
    """One part for each reading, into the order of the series."""
    return torch.cat(parts, dim).index_select(dim, torch.cat([series for series, _ in state.readings]).argsort())


def _correlation(state: State, answers: list[Answer], block: int, noise: bool) -> Tensor:
    parts = []
    for answer in answers:
        inverse_std = answer.variance.rsqrt().unflatten(1, (-1, block))
        parts.append(answer.covariance(block, noise) * inverse_std[..., None] * inverse_std[..., None, :])
    return _joined(state, parts)


def _by_output(of_series: Callable[[int, bool], Tensor], dim_y: int, block: int, noise: bool) -> Tensor:
    return of_series(block, noise).unflatten(0, (-1, dim_y))


def _tempered(loss: Tensor) -> Tensor:
    return loss.clamp(max=MAX_PLAIN_LOSS) + (loss - MAX_PLAIN_LOSS).clamp_min(0).log1p()
