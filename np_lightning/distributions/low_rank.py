"""A mixture of Gaussians over all targets and outputs, each with a covariance of low rank plus noise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import LowRankMultivariateNormal, MultivariateNormal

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
        residual = value.to(self.loc.dtype) - self.loc
        # Torch's factorisation raises on what a diverged model predicts, and training needs a loss of NaN.
        is_sound = self.scale.isfinite() & (self.noise > 0)
        kept = seen & is_sound
        residual = _wide(residual.where(kept, 0)).flatten(2)  # [K, B, M dy]
        variance = _wide(self.noise.where(kept, 1)).flatten(2).square()
        factors = _wide(self.factors.where(kept[..., None], 0)).flatten(2, 3)
        zero, (count, rank) = torch.zeros_like(residual), factors.shape[-2:]
        normal: MultivariateNormal | LowRankMultivariateNormal
        if count <= rank:  # the smaller matrix to factor
            normal = MultivariateNormal(zero, factors @ factors.mT + variance.diag_embed(), validate_args=False)
        else:
            normal = LowRankMultivariateNormal(zero, factors, variance, validate_args=False)
        log_prob = normal.log_prob(residual) + HALF_LOG_TWO_PI * _wide((~seen).sum(dim=(1, 2)))
        log_prob = log_prob.to(self.loc.dtype).to(self.loc.device)
        return log_prob.where((is_sound | ~seen).flatten(2).all(dim=-1), math.nan)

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
