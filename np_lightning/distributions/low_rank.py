"""A mixture of Gaussians over all targets and outputs, each with a covariance of low rank plus noise."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal

from np_lightning.distributions.base import Prediction
from np_lightning.distributions.draws import log_mean_exp
from np_lightning.distributions.normal import HALF_LOG_TWO_PI, mixture_quantile, normal_cdf
from np_lightning.runtime.devices import float64_device

#: The noise's std is at least this share of the function's, so that float64 can factor any covariance.
MIN_NOISE_SHARE = 1e-4


class PathWeights(NamedTuple):
    """All that is random in a drawn function. None of it belongs to a target."""

    component: Tensor  # [..., B]
    weights: Tensor  # [..., B, R], standard normal


class LowRankMixture(Prediction):
    """y = loc_k + factors_k z + noise_k ε, for one of K equally likely k and one z of size R that all values share.

    ``loc`` and the std ``noise`` are [K, B, M, dy], and ``factors`` [K, B, M, dy, R]. The chance of a component is
    fixed, since one that depended on the targets would let the predictions for two sets of them contradict each other.
    """

    has_rsample = True

    def __init__(self, loc: Tensor, factors: Tensor, noise: Tensor, mask: Tensor | None = None) -> None:
        super().__init__(loc.shape[1:], mask)
        size = torch.linalg.vector_norm(factors, dim=-1)
        self.loc, self.factors, self.noise = loc, factors, noise.maximum(MIN_NOISE_SHARE * size)
        self.scale = size.hypot(self.noise)  # of each value by itself

    @property
    def mean(self) -> Tensor:
        return self.loc.mean(dim=0)

    @property
    def variance(self) -> Tensor:
        return (self.scale.square() + (self.loc - self.mean).square()).mean(dim=0)

    def cdf(self, value: Tensor) -> Tensor:
        parts = zip(self.loc, self.scale, strict=True)
        return torch.stack([normal_cdf(value, loc, scale) for loc, scale in parts]).mean(dim=0)

    def icdf(self, value: Tensor | float) -> Tensor:
        return mixture_quantile(value, torch.full_like(self.loc, 1 / len(self.loc)), self.loc, self.scale)

    def covariance(self, noise: bool = True, block: int | None = None) -> Tensor:
        """[B, dy, M, M] in float64, within each output: of new observations, or else of the function itself.

        With ``block``, only within each run of so many targets: [B, dy, M / block, block, block].
        """
        blocks = (-1, block or self.event_shape[0])
        loc, factors = _wide(self.loc), _wide(self.factors)
        columns = torch.cat([factors, (loc - loc.mean(dim=0))[..., None]], dim=-1)  # the means' spread is one more
        rows = columns.permute(1, 3, 2, 0, 4).flatten(-2).unflatten(2, blocks)  # [B, dy, blocks, block, K (R + 1)]
        covariance = rows @ rows.mT / len(loc)
        if noise:
            covariance = covariance + _wide(self.noise).square().mean(dim=0).mT.unflatten(2, blocks).diag_embed()
        return covariance if block else covariance[:, :, 0]

    def _log_prob(self, value: Tensor) -> Tensor:
        return log_mean_exp(self.component_log_prob(value))

    def component_log_prob(self, value: Tensor) -> Tensor:
        """[B, M, dy] -> [K, B]. A gap or padding becomes a standard normal of its own, at zero, and is taken out."""
        value, seen = self._observed(value)
        residual = _wide((value.to(self.loc.dtype) - self.loc).where(seen, 0)).flatten(2)  # [K, B, M dy]
        noise = _wide(self.noise.where(seen, 1)).flatten(2)
        factors = _wide(self.factors.where(seen[..., None], 0)).flatten(2, 3)
        whitened = _log_density(residual / noise, factors / noise[..., None])
        log_prob = whitened - noise.log().sum(dim=-1) + HALF_LOG_TWO_PI * _wide((~seen).sum(dim=(1, 2)))
        return log_prob.to(self.loc.dtype).to(self.loc.device)

    def draw_weights(self, sample_shape: Sequence[int] = ()) -> PathWeights:
        shape = (*sample_shape, *self.batch_shape)
        component = torch.randint(len(self.loc), shape, device=self.loc.device)
        return PathWeights(component, self.loc.new_empty(*shape, self.factors.shape[-1]).normal_())

    def path(self, drawn: PathWeights, noise: bool = False) -> Tensor:
        """[..., B, M, dy]: the drawn functions at these targets, or new observations of them."""
        is_chosen = drawn.component[..., None] == torch.arange(len(self.loc), device=self.loc.device)
        weights = is_chosen[..., None] * drawn.weights[..., None, :]  # [..., B, K, R], so that no factor is copied
        with torch.autocast(self.loc.device.type, enabled=False):
            values = self._chosen(self.loc, drawn) + torch.einsum("kbmyr,...bkr->...bmy", self.factors, weights)
        return values + self._chosen(self.noise, drawn) * torch.randn_like(values) if noise else values

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.path(self.draw_weights(sample_shape), noise=True)

    def _chosen(self, values: Tensor, drawn: PathWeights) -> Tensor:
        """[K, B, M, dy] -> [..., B, M, dy]"""
        return values[drawn.component, torch.arange(values.shape[1], device=values.device)]


def _wide(values: Tensor) -> Tensor:
    return values.to(float64_device(values.device)).double()


def _log_density(value: Tensor, factors: Tensor) -> Tensor:
    """log N(value; 0, I + F Fᵀ), for [..., n] and [..., n, R]. It factors a matrix of size n or R, the smaller.

    Torch's LowRankMultivariateNormal checks its factorisation. That makes a GPU wait at every step, and raises where a
    diverged model should give NaN.
    """
    count, rank = factors.shape[-2:]
    gram = factors @ factors.mT if count <= rank else factors.mT @ factors
    lower = torch.linalg.cholesky_ex(gram + torch.eye(min(count, rank), dtype=gram.dtype, device=gram.device)).L
    if count <= rank:
        return MultivariateNormal(torch.zeros_like(value), scale_tril=lower, validate_args=False).log_prob(value)
    # (I + F Fᵀ)⁻¹ = I - F (I + Fᵀ F)⁻¹ Fᵀ, and the two sums have the same determinant.
    explained = torch.linalg.solve_triangular(lower, factors.mT @ value[..., None], upper=False)
    distance = value.square().sum(dim=-1) - explained.square().sum(dim=(-2, -1))
    return -0.5 * distance - lower.diagonal(dim1=-2, dim2=-1).log().sum(dim=-1) - count * HALF_LOG_TWO_PI
