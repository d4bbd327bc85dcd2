"""Predictive distributions over the targets of B tasks: batch shape [B], event shape [M, dy]."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor
from torch.distributions import Distribution, Independent

from np_lightning.batch import zero_padding
from np_lightning.errors import UsageError
from np_lightning.runtime.devices import float64_device

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
BISECTIONS = 40


def normal_log_density(value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    return -0.5 * ((value - loc) / scale).square() - scale.log() - HALF_LOG_TWO_PI


def log_mean_exp(values: Tensor) -> Tensor:
    """Over the first dimension."""
    return values.logsumexp(dim=0) - math.log(len(values))


def normal_cdf(value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    return torch.special.ndtr((value - loc) / scale)


def normal_quantile(share: Tensor | float, loc: Tensor, scale: Tensor) -> Tensor:
    share = torch.as_tensor(share, dtype=loc.dtype).to(float64_device(loc.device))  # MPS has no ndtri either
    return loc + scale * torch.special.ndtri(share).to(loc.device)


def mixture_quantile(cdf: Callable[[Tensor], Tensor], share: Tensor | float, loc: Tensor, scale: Tensor) -> Tensor:
    """Of Gaussians [K, B, M, dy], by bisection, since it lies between the least and the greatest of their own."""
    share = torch.as_tensor(share, dtype=loc.dtype).to(loc.device)
    share = share.expand(torch.broadcast_shapes(share.shape, loc.shape[1:]))
    own = normal_quantile(share.unsqueeze(-4), loc, scale)
    low, high = own.amin(dim=-4), own.amax(dim=-4)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        below = cdf(middle) < share
        low, high = middle.where(below, low), high.where(below, middle)
    return high


class Prediction(Distribution):
    """``log_prob`` and ``entropy`` sum over real targets and outputs, and give [..., B].

    ``mean``, ``stddev``, ``cdf`` and ``icdf`` are those of each target and output by itself: [..., B, M, dy].
    """

    arg_constraints: dict = {}

    def __init__(self, shape: Sequence[int], mask: Tensor | None) -> None:
        super().__init__(torch.Size(shape[:1]), torch.Size(shape[1:]), validate_args=False)
        self.mask = mask

    def log_prob(self, value: Tensor) -> Tensor:
        expected = (*self.batch_shape, *self.event_shape)
        if value.shape[-len(expected) :] != expected:
            raise UsageError(f"yt must have shape [B, M, dy] = {list(expected)}, got {list(value.shape)}.")
        value = zero_padding(value, self.mask)
        # Training checks its losses in bulk instead, which spares a GPU a wait on every step.
        if self._validate_args and not value.isfinite().all():
            raise UsageError("yt holds NaN or infinite values. Leave those points out, or mask them.")
        if value.ndim == len(expected):
            return self._log_prob(value)
        each = [self._log_prob(sample) for sample in value.reshape(-1, *expected)]
        return torch.stack(each).view(value.shape[:-2])

    def entropy(self) -> Tensor:
        raise NotImplementedError(
            f"A {type(self).__name__}'s entropy has no closed form. Estimate it by -d.log_prob(d.sample((n,))).mean(0)."
        )

    def icdf(self, value: Tensor | float) -> Tensor:
        raise NotImplementedError

    def _log_prob(self, value: Tensor) -> Tensor:
        raise NotImplementedError

    def _sum_real(self, densities: Tensor) -> Tensor:
        """[..., B, M, dy] -> [..., B]"""
        return zero_padding(densities, self.mask).sum(dim=(-2, -1))


class GaussianMarginals(Prediction):
    """Each target and output by itself is Gaussian. A subclass writes ``rsample``."""

    has_rsample = True

    def cdf(self, value: Tensor) -> Tensor:
        return normal_cdf(value, self.mean, self.stddev)

    def icdf(self, value: Tensor | float) -> Tensor:
        return normal_quantile(value, self.mean, self.stddev)


class TorchPrediction(GaussianMarginals):
    """One of torch's distributions, ``whole``, with the ``cdf`` and ``icdf`` that ``Independent`` hides.

    Where torch has no such function, it is that of a Gaussian with the same mean and std.
    """

    def __init__(self, whole: Distribution) -> None:
        super().__init__((*whole.batch_shape, *whole.event_shape), None)
        self.whole, self.each, self.has_rsample = whole, whole, whole.has_rsample
        while isinstance(self.each, Independent):
            self.each = self.each.base_dist

    @property
    def mean(self) -> Tensor:
        return self.whole.mean

    @property
    def variance(self) -> Tensor:
        return self.whole.stddev.square()

    def log_prob(self, value: Tensor) -> Tensor:
        return self.whole.log_prob(value)

    def entropy(self) -> Tensor:
        return self.whole.entropy()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.whole.sample(torch.Size(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.whole.rsample(torch.Size(sample_shape))

    def cdf(self, value: Tensor) -> Tensor:
        with suppress(NotImplementedError):
            return self.each.cdf(value)
        return super().cdf(value)

    def icdf(self, value: Tensor | float) -> Tensor:
        with suppress(NotImplementedError):
            return self.each.icdf(torch.as_tensor(value, dtype=self.mean.dtype, device=self.mean.device))
        return super().icdf(value)


def as_prediction(decoded: Distribution) -> Prediction:
    return decoded if isinstance(decoded, Prediction) else TorchPrediction(decoded)


class Rescaled(Prediction):
    """shift + scale y, for y from any prediction. ``shift`` and ``scale`` are [dy], and results lie on their device."""

    def __init__(self, standard: Distribution, shift: Tensor, scale: Tensor, mask: Tensor | None) -> None:
        super().__init__((*standard.batch_shape, *standard.event_shape), mask)
        self.standard, self.shift, self.scale = as_prediction(standard), shift, scale
        self.has_rsample = standard.has_rsample

    @property
    def mean(self) -> Tensor:
        return self.rescaled(self.standard.mean)

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    @property
    def stddev(self) -> Tensor:
        return self.scale * self.standard.stddev.to(self.scale.device)

    def _log_prob(self, value: Tensor) -> Tensor:
        return self.standard.log_prob(self._standardised(value)).to(self.scale.device) - self._log_jacobian()

    def entropy(self) -> Tensor:
        return self.standard.entropy().to(self.scale.device) + self._log_jacobian()

    def cdf(self, value: Tensor) -> Tensor:
        return self.standard.cdf(self._standardised(value)).to(self.scale.device)

    def icdf(self, value: Tensor | float) -> Tensor:
        return self.rescaled(self.standard.icdf(value))

    def _standardised(self, value: Tensor) -> Tensor:
        like, value = self.standard.mean, value.to(self.shift.device) if isinstance(value, Tensor) else value
        return ((value - self.shift) / self.scale).to(like.dtype).to(like.device)

    def _log_jacobian(self) -> Tensor:
        return self._sum_real(self.scale.log().expand(*self.batch_shape, *self.event_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.rescaled(self.standard.rsample(torch.Size(sample_shape)))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.rescaled(self.standard.sample(torch.Size(sample_shape)))

    def rescaled(self, standard: Tensor) -> Tensor:
        return self.shift + self.scale * standard.to(self.shift.device)


class IndependentPrediction(Prediction):
    """A distribution of its own for each target and output."""

    def expected_log_prob(self, mean: Tensor, std: Tensor) -> Tensor:
        """``log_prob`` averaged over Gaussian values with the given mean and std."""
        raise NotImplementedError


class IndependentNormal(IndependentPrediction, GaussianMarginals):
    """A Gaussian for each target and output. ``loc`` and ``scale`` are [B, M, dy]."""

    def __init__(self, loc: Tensor, scale: Tensor, mask: Tensor | None = None) -> None:
        super().__init__(loc.shape, mask)
        self.loc, self.scale = loc, scale

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._sum_real(normal_log_density(value.to(self.loc.dtype), self.loc, self.scale))

    def expected_log_prob(self, mean: Tensor, std: Tensor) -> Tensor:
        return self._sum_real(normal_log_density(mean, self.loc, self.scale) - 0.5 * (std / self.scale).square())

    def entropy(self) -> Tensor:
        return self._sum_real(0.5 + HALF_LOG_TWO_PI + self.scale.log())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.scale * self.loc.new_empty(self._extended_shape(torch.Size(sample_shape))).normal_()


class NormalMixture(Prediction):
    """K equally likely Gaussian predictions, one per latent or bootstrap draw: [K, B, M, dy].

    The score takes each point's density as the mean over K. A sample uses one component for a whole function.
    """

    has_rsample = True  # the components' shares are constants

    def __init__(self, loc: Tensor, scale: Tensor, mask: Tensor | None = None) -> None:
        super().__init__(loc.shape[1:], mask)
        self.loc, self.scale = loc, scale

    @property
    def mean(self) -> Tensor:
        return self.loc.mean(dim=0)

    @property
    def variance(self) -> Tensor:
        return (self.scale.square() + (self.loc - self.mean).square()).mean(dim=0)

    def component_log_prob(self, value: Tensor) -> Tensor:
        """[K, B]: the density of all of a task's targets under each component."""
        return self._sum_real(normal_log_density(value, self.loc, self.scale))

    def _log_prob(self, value: Tensor) -> Tensor:
        densities = normal_log_density(value.to(self.loc.dtype), self.loc, self.scale)
        return self._sum_real(log_mean_exp(densities.sum(dim=-1, keepdim=True)))

    def cdf(self, value: Tensor) -> Tensor:
        return torch.stack([normal_cdf(value, *each) for each in zip(self.loc, self.scale, strict=True)]).mean(dim=0)

    def icdf(self, value: Tensor | float) -> Tensor:
        return mixture_quantile(self.cdf, value, self.loc, self.scale)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        num_components, num_tasks = self.loc.shape[:2]
        component = torch.randint(num_components, (*sample_shape, num_tasks), device=self.loc.device)
        task = torch.arange(num_tasks, device=self.loc.device)
        loc, scale = self.loc[component, task], self.scale[component, task]
        return loc + scale * torch.randn_like(loc)


def isolate_padding(matrix: Tensor, mask: Tensor | None) -> Tensor:
    """Give padded targets the identity's rows and columns in [B, M dy, M dy], so that they touch no real one."""
    if mask is None:
        return matrix
    real = mask.repeat_interleave(matrix.shape[-1] // mask.shape[-1], dim=-1)
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    return torch.where(real[:, :, None] & real[:, None, :], matrix, identity)


class JointNormal(GaussianMarginals):
    """One Gaussian over all targets: ``loc`` [B, M, dy] and a Cholesky factor [B, M dy, M dy]."""

    def __init__(self, loc: Tensor, scale_tril: Tensor, mask: Tensor | None = None) -> None:
        super().__init__(loc.shape, mask)
        self.loc, self.scale_tril = loc, isolate_padding(scale_tril, mask)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(dim=-1).view_as(self.loc)

    def _log_prob(self, value: Tensor) -> Tensor:
        residual = zero_padding(value.to(self.loc.dtype) - self.loc, self.mask).flatten(1)
        whitened = torch.linalg.solve_triangular(self.scale_tril, residual[..., None], upper=False)[..., 0]
        densities = -0.5 * whitened.square() - self.scale_tril.diagonal(dim1=-2, dim2=-1).log() - HALF_LOG_TWO_PI
        return self._sum_real(densities.view_as(self.loc))

    def entropy(self) -> Tensor:
        diagonal = self.scale_tril.diagonal(dim1=-2, dim2=-1)
        return self._sum_real((0.5 + HALF_LOG_TWO_PI + diagonal.log()).view_as(self.loc))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(*sample_shape, *self.scale_tril.shape[:2]).normal_()
        return self.loc + torch.einsum("bij,...bj->...bi", self.scale_tril, noise).unflatten(-1, self.event_shape)
