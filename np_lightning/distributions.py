"""Predictive distributions over the targets of B tasks: batch shape [B], event shape [M, dy]."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.distributions import Distribution, constraints
from torch.distributions.constraints import Constraint

from np_lightning.batch import observed_values, zero_padding
from np_lightning.errors import UsageError
from np_lightning.runtime.devices import float64_device
from np_lightning.supports import bounds, require_inside

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
BISECTIONS = 40
QUADRATURE_NODES = 9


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
    return bisect(cdf, share, own.amin(dim=-4), own.amax(dim=-4))


def bisect(cdf: Callable[[Tensor], Tensor], share: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The least value between ``low`` and ``high`` at which ``cdf`` reaches ``share``."""
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        below = cdf(middle) < share
        low, high = middle.where(below, low), high.where(below, middle)
    return high


class Prediction(Distribution):
    """``log_prob`` and ``entropy`` sum over real targets and outputs, and give [..., B]. NaN is not scored.

    ``mean``, ``stddev``, ``cdf`` and ``icdf`` are those of each target and output by itself: [..., B, M, dy].
    """

    arg_constraints: dict = {}

    @property
    def support(self) -> Constraint:
        """Of a single value."""
        return constraints.real

    @property
    def is_density(self) -> bool:
        """False where single values have a probability, which does not compare with a density."""
        return True

    @property
    def is_ordered(self) -> bool:
        """False for classes, whose numbers are only names."""
        return True

    def __init__(self, shape: Sequence[int], mask: Tensor | None) -> None:
        super().__init__(torch.Size(shape[:1]), torch.Size(shape[1:]), validate_args=False)
        self.mask = mask

    def log_prob(self, value: Tensor) -> Tensor:
        expected = (*self.batch_shape, *self.event_shape)
        if value.shape[-len(expected) :] != expected:
            raise UsageError(f"yt must have shape [B, M, dy] = {list(expected)}, got {list(value.shape)}.")
        value = zero_padding(value, self.mask)
        # Training checks its losses in bulk instead, which spares a GPU a wait on every step.
        if self._validate_args:
            if value.isinf().any():
                raise UsageError("yt holds infinite values. Leave those points out, or mark them with NaN.")
            require_inside(self.support, value, observed_values(value, self.mask), "yt", "this prediction")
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

    def probability(self, value: Tensor | float) -> Tensor:
        """Of exactly that class, count or zero, for each target and output. It is zero under a density."""
        value = torch.as_tensor(value, dtype=self.mean.dtype, device=self.mean.device)
        return self.cdf(value) - self.cdf_below(value)

    def cdf_below(self, value: Tensor) -> Tensor:
        """P(y < value). It is below ``cdf`` where the value itself has a probability."""
        if self.support.is_discrete:
            return self.cdf(value.ceil() - 1)
        low, _ = bounds(self.support)
        return self.cdf(value) if low is None else self.cdf(value) * (value > low)

    def _log_prob(self, value: Tensor) -> Tensor:
        """[B, M, dy], with NaN at gaps -> [B]"""
        raise NotImplementedError

    def _observed(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """The values with zeros at gaps and padding, so that NaN reaches no gradient, and which are to be scored."""
        seen = observed_values(value, self.mask)
        return value.where(seen, 0), seen

    def _sum_real(self, densities: Tensor) -> Tensor:
        """[..., B, M, dy] -> [..., B]"""
        return zero_padding(densities, self.mask).sum(dim=(-2, -1))


def sum_seen(densities: Tensor, seen: Tensor) -> Tensor:
    """[..., B, M, dy] -> [..., B]"""
    return densities.where(seen.to(densities.device), 0).sum(dim=(-2, -1))


class GaussianMarginals(Prediction):
    """Each target and output by itself is Gaussian. A subclass writes ``rsample``."""

    has_rsample = True

    def cdf(self, value: Tensor) -> Tensor:
        return normal_cdf(value, self.mean, self.stddev)

    def icdf(self, value: Tensor | float) -> Tensor:
        return normal_quantile(value, self.mean, self.stddev)


class Rescaled(Prediction):
    """shift + scale y, for y from any prediction. ``shift`` and ``scale`` are [dy], and results lie on their device."""

    def __init__(self, standard: Prediction, shift: Tensor, scale: Tensor, mask: Tensor | None) -> None:
        super().__init__((*standard.batch_shape, *standard.event_shape), mask)
        self.standard, self.shift, self.scale = standard, shift, scale
        self.has_rsample = standard.has_rsample

    @property
    def support(self) -> Constraint:
        """Only outputs on the real line are ever shifted or scaled: see ``agree_on_units``."""
        return self.standard.support

    @property
    def is_density(self) -> bool:
        return self.standard.is_density

    @property
    def is_ordered(self) -> bool:
        return self.standard.is_ordered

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
        log_jacobian = sum_seen(self._log_scales(), observed_values(value, self.mask))
        return self.standard.log_prob(self._standardised(value)).to(self.scale.device) - log_jacobian

    def entropy(self) -> Tensor:
        return self.standard.entropy().to(self.scale.device) + self._sum_real(self._log_scales())

    def cdf(self, value: Tensor) -> Tensor:
        return self.standard.cdf(self._standardised(value)).to(self.scale.device)

    def icdf(self, value: Tensor | float) -> Tensor:
        return self.rescaled(self.standard.icdf(value))

    def _standardised(self, value: Tensor) -> Tensor:
        like, value = self.standard.mean, value.to(self.shift.device) if isinstance(value, Tensor) else value
        return ((value - self.shift) / self.scale).to(like.dtype).to(like.device)

    def _log_scales(self) -> Tensor:
        return self.scale.log().expand(*self.batch_shape, *self.event_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.rescaled(self.standard.rsample(torch.Size(sample_shape)))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.rescaled(self.standard.sample(torch.Size(sample_shape)))

    def rescaled(self, standard: Tensor) -> Tensor:
        return self.shift + self.scale * standard.to(self.shift.device)


class IndependentPrediction(Prediction):
    """A distribution of its own for each target and output."""

    def log_densities(self, value: Tensor) -> Tensor:
        """[..., B, M, dy] -> the same"""
        raise NotImplementedError

    def _log_prob(self, value: Tensor) -> Tensor:
        value, seen = self._observed(value)
        return sum_seen(self.log_densities(value), seen)

    def expected_log_prob(self, mean: Tensor, std: Tensor) -> Tensor:
        """``log_prob`` averaged over Gaussian values with the given mean and std. A mean of NaN is not scored."""
        mean, seen = self._observed(mean)
        return sum_seen(self._expected_log_densities(mean, std.where(seen, 0)), seen)

    def _expected_log_densities(self, mean: Tensor, std: Tensor) -> Tensor:
        """By the trapezoid rule, on nodes one std apart that are shifted at random, which makes it unbiased.

        With fixed nodes, a model in training learns to put narrow components on them.
        """
        grid = torch.arange(QUADRATURE_NODES, device=mean.device) - QUADRATURE_NODES / 2
        nodes = grid[:, None, None, None] + torch.rand_like(mean)  # [nodes, B, M, dy]
        weights = (-0.5 * nodes.square()).softmax(dim=0)
        return (weights * self.log_densities(mean + std * nodes)).sum(dim=0)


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

    def log_densities(self, value: Tensor) -> Tensor:
        return normal_log_density(value.to(self.loc.dtype), self.loc, self.scale)

    def _expected_log_densities(self, mean: Tensor, std: Tensor) -> Tensor:
        return self.log_densities(mean) - 0.5 * (std / self.scale).square()

    def entropy(self) -> Tensor:
        return self._sum_real(0.5 + HALF_LOG_TWO_PI + self.scale.log())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.scale * self.loc.new_empty(self._extended_shape(torch.Size(sample_shape))).normal_()


class DrawMixture(Prediction):
    """K equally likely predictions, one per latent or bootstrap draw. ``draws`` holds them as K B tasks.

    The score takes each point's density as the mean over K. A sample uses one component for a whole function.
    """

    def __init__(self, draws: IndependentPrediction, num_draws: int, mask: Tensor | None = None) -> None:
        super().__init__((draws.batch_shape[0] // num_draws, *draws.event_shape), mask)
        self.draws, self.num_draws, self.has_rsample = draws, num_draws, draws.has_rsample

    @property
    def support(self) -> Constraint:
        return self.draws.support

    @property
    def is_density(self) -> bool:
        return self.draws.is_density

    @property
    def is_ordered(self) -> bool:
        return self.draws.is_ordered

    @property
    def mean(self) -> Tensor:
        return self._apart(self.draws.mean).mean(dim=0)

    @property
    def variance(self) -> Tensor:
        return (self._apart(self.draws.variance) + (self._apart(self.draws.mean) - self.mean).square()).mean(dim=0)

    def component_log_prob(self, value: Tensor) -> Tensor:
        """[K, B]: the density of all of a task's targets under each component."""
        return self._points_log_prob(value).sum(dim=-1)

    def _log_prob(self, value: Tensor) -> Tensor:
        seen = observed_values(value, self.mask).any(dim=-1)
        return log_mean_exp(self._points_log_prob(value)).where(seen, 0).sum(dim=-1)

    def _points_log_prob(self, value: Tensor) -> Tensor:
        """[B, M, dy] -> [K, B, M]"""
        value, seen = self.draws._observed(self._repeated(value.where(observed_values(value, self.mask), torch.nan)))
        return self._apart(self.draws.log_densities(value).where(seen, 0)).sum(dim=-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._apart(self.draws.cdf(self._repeated(value))).mean(dim=-4)

    def icdf(self, value: Tensor | float) -> Tensor:
        """It lies between the least and the greatest of the components' own."""
        share = torch.as_tensor(value, dtype=self.mean.dtype).to(self.mean.device)
        own = self._apart(self.draws.icdf(self._repeated(share)))
        low, high = own.amin(dim=-4), own.amax(dim=-4)
        found = bisect(self.cdf, share, low, high).where(self.cdf(low) < share, low)
        return found.round() if self.support.is_discrete else found

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._one_of(self.draws.sample(torch.Size(sample_shape)))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._one_of(self.draws.rsample(torch.Size(sample_shape)))

    def _one_of(self, samples: Tensor) -> Tensor:
        chosen = torch.randint(self.num_draws, (*samples.shape[:-3], 1, *self.batch_shape, 1, 1), device=samples.device)
        return self._apart(samples).take_along_dim(chosen, dim=-4).squeeze(-4)

    def _repeated(self, value: Tensor) -> Tensor:
        """What broadcasts to [..., B, M, dy] -> [..., K B, M, dy]"""
        value = torch.as_tensor(value)
        value = value.expand(torch.broadcast_shapes(value.shape, (*self.batch_shape, *self.event_shape)))
        return value.tile(self.num_draws, 1, 1)

    def _apart(self, values: Tensor) -> Tensor:
        """[..., K B, M, dy] -> [..., K, B, M, dy]"""
        return values.unflatten(-3, (self.num_draws, -1))


class NormalMixture(DrawMixture):
    """Its components are Gaussian: ``loc`` and ``scale`` are [K, B, M, dy]."""

    def __init__(self, loc: Tensor, scale: Tensor, mask: Tensor | None = None) -> None:
        self.loc, self.scale = torch.broadcast_tensors(loc, scale)
        super().__init__(IndependentNormal(self.loc.flatten(0, 1), self.scale.flatten(0, 1)), len(loc), mask)

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Only the chosen components are drawn from."""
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


def _marginal_factor(factor: Tensor, seen: Tensor) -> Tensor:
    """The Cholesky factor of the ``seen`` [B, n] values alone, with the identity's rows and columns for the others.

    Their covariance is A Aᵀ for A = [the seen rows of the factor, the other rows of I], and Aᵀ = Q R makes it Rᵀ R.
    """
    rows = torch.cat([factor * seen[..., None], (~seen).to(factor.dtype).diag_embed()], dim=-1)
    upper = torch.linalg.qr(rows.to(float64_device(factor.device)).double().mT).R
    return (upper.mT * upper.diagonal(dim1=-2, dim2=-1).sign()[:, None]).to(factor.dtype).to(factor.device)


class JointNormal(GaussianMarginals):
    """One Gaussian over all targets: ``loc`` [B, M, dy] and a Cholesky factor [B, M dy, M dy].

    ``complete`` promises values without gaps, which spares a GPU the wait while ``log_prob`` looks for any.
    """

    def __init__(self, loc: Tensor, scale_tril: Tensor, mask: Tensor | None = None, complete: bool = False) -> None:
        super().__init__(loc.shape, mask)
        self.loc, self.scale_tril, self.complete = loc, isolate_padding(scale_tril, mask), complete

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(dim=-1).view_as(self.loc)

    def _log_prob(self, value: Tensor) -> Tensor:
        factor, (filled, seen) = self.scale_tril, self._observed(value.to(self.loc.dtype))
        if not self.complete and (torch.compiler.is_compiling() or value.isnan().any()):
            factor = _marginal_factor(factor, seen.flatten(1))
        residual = (filled - self.loc).where(seen, 0).flatten(1)
        whitened = torch.linalg.solve_triangular(factor, residual[..., None], upper=False)[..., 0]
        densities = -0.5 * whitened.square() - factor.diagonal(dim1=-2, dim2=-1).log() - HALF_LOG_TWO_PI
        return sum_seen(densities.view_as(self.loc), seen)

    def entropy(self) -> Tensor:
        diagonal = self.scale_tril.diagonal(dim1=-2, dim2=-1)
        return self._sum_real((0.5 + HALF_LOG_TWO_PI + diagonal.log()).view_as(self.loc))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(*sample_shape, *self.scale_tril.shape[:2]).normal_()
        return self.loc + torch.einsum("bij,...bj->...bi", self.scale_tril, noise).unflatten(-1, self.event_shape)
