"""Gaussian predictions: one for each target, or one over all of them."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from np_lightning.distributions.base import IndependentPrediction, Prediction, bisect, sum_seen
from np_lightning.runtime.devices import float64_device

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
NEWTON_STEPS = 12


def normal_log_density(value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    return -0.5 * ((value - loc) / scale).square() - scale.log() - HALF_LOG_TWO_PI


def normal_cdf(value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    return torch.special.ndtr((value - loc) / scale)


def normal_quantile(share: Tensor | float, loc: Tensor, scale: Tensor) -> Tensor:
    share = torch.as_tensor(share, dtype=loc.dtype).to(float64_device(loc.device))  # MPS has no ndtri either
    return loc + scale * torch.special.ndtri(share).to(loc.device)


def log_improvement(z: Tensor) -> Tensor:
    """log E max(z + ε, 0) = log(φ(z) + z Φ(z)) for a standard normal ε. Below 0, Φ / φ keeps it from underflowing."""
    log_density, below = -0.5 * (z.square() + math.log(2 * math.pi)), z.clamp(-1e4, 0)
    ratio = math.sqrt(math.pi / 2) * torch.special.erfcx(-below / math.sqrt(2))
    tail = (below * ratio).log1p() - 2 * (z / -1e4).clamp_min(1).log()  # far out the sum cancels, and falls as 1 / z²
    return torch.where(z < 0, log_density + tail, (log_density.exp() + z * torch.special.ndtr(z)).log())


@torch.no_grad()
def mixture_quantile(share: Tensor | float, weights: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    """Of Gaussians [K, B, M, dy]. It lies between the least and the greatest of their own quantiles.

    Newton's method takes a few steps within those bounds. Where it does not settle, as between peaks, bisection does.
    """
    share = torch.as_tensor(share, dtype=loc.dtype).to(loc.device)
    share = share.expand(torch.broadcast_shapes(share.shape, loc.shape[1:]))
    own, eps = normal_quantile(share.unsqueeze(-4), loc, scale), torch.finfo(loc.dtype).eps
    low, high = own.amin(dim=-4), own.amax(dim=-4)

    def cdf(value: Tensor) -> Tensor:
        return (weights * normal_cdf(value.unsqueeze(-4), loc, scale)).sum(dim=-4)

    value, tolerance = (weights * own).sum(dim=-4).clamp(low, high), eps**0.75 * scale.amin(dim=0)
    for _ in range(NEWTON_STEPS):
        density = (weights * normal_log_density(value.unsqueeze(-4), loc, scale).exp()).sum(dim=-4)
        error = cdf(value) - share
        settled = error.abs() + eps < density * (tolerance + eps * value.abs())
        if settled.all():
            return value
        low, high = value.where(error < 0, low), high.where(error < 0, value)
        stepped = value - error / density
        value = value.where(settled, stepped.where((stepped >= low) & (stepped <= high), (low + high) / 2))
    return value.where(settled, bisect(cdf, share, low, high))


class GaussianMarginals(Prediction):
    """Each target and output by itself is Gaussian. A subclass writes ``rsample``."""

    has_rsample = True

    def cdf(self, value: Tensor) -> Tensor:
        return normal_cdf(value, self.mean, self.stddev)

    def icdf(self, value: Tensor | float) -> Tensor:
        return normal_quantile(value, self.mean, self.stddev)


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
