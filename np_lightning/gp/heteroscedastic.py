"""Heteroscedastic noise: errors whose size varies with the inputs or with the predicted mean.

The logarithm of a leave-one-out error's size is regressed on a slope and a curve for each of those covariates. Each
coefficient has a prior variance of its own, which collapses unless the errors speak for it.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from np_lightning.batch import seen_limits

STEPS, PRIOR_VARIANCE, MAX_LOG_FACTOR = 6, 0.15, 2.0
#: The variance of |z| over its squared mean, for Gaussian z: π / 2 - 1.
GAUSSIAN_DISPERSION = 0.57


class NoiseModel(NamedTuple):
    low: Tensor  # [B, 1, D], of the covariates. Beyond their range the factor stays as it is.
    high: Tensor
    centre: Tensor  # [B, 1, 2 D], of the features
    coefficients: Tensor  # [B, 2 D, 1]
    level: Tensor  # [B, 1], which keeps the errors' mean square as it was

    def factor(self, covariates: Tensor) -> Tensor:
        """On the std: [B, M, D] -> [B, M]"""
        features = _features(covariates.clamp(self.low, self.high)) - self.centre
        return (_limited((features @ self.coefficients)[..., 0]) + self.level).exp()

    def beyond(self, x: Tensor) -> Tensor:
        """How far the first covariates x [B, M, d] lie outside their ranges, as the largest share of one: [B, M]."""
        low, high = self.low[..., : x.shape[-1]], self.high[..., : x.shape[-1]]
        return ((x - x.clamp(low, high)).abs() / (high - low).clamp_min(1e-9)).amax(dim=-1)


@torch.no_grad()
def fit_noise_model(covariates: Tensor, z: Tensor, seen: Tensor) -> tuple[NoiseModel, Tensor]:
    """From standardised ``covariates`` [B, N, D] and errors z [B, N]. Also each row's factor, as the others give it."""

    def average(values: Tensor) -> Tensor:
        return (values * seen).sum(dim=1, keepdim=True) / seen.sum(dim=1, keepdim=True)

    low, high = seen_limits(covariates, seen[..., None])
    features = _features(covariates) * seen[..., None]
    centre = features.sum(dim=1, keepdim=True) / seen.sum(dim=1)[:, None, None]
    features = (features - centre) * seen[..., None]
    gram, sizes = features.mT @ features, z.abs() + 1e-3
    varying = (high > low).sum(dim=-1, keepdim=True).clamp_min(1).to(z.dtype)
    variances = (PRIOR_VARIANCE / varying).expand(-1, features.shape[-1], 1)
    doubt = 0.25 * (2 * varying).log()  # the more covariates, the more of them stand out by chance
    logs = torch.zeros_like(z)
    for _ in range(STEPS):  # Fisher scoring for the coefficients, and MacKay's rule for their variances
        ratios = sizes / _limited(logs).exp()
        residuals = (ratios / average(ratios) - 1).clamp(max=8)
        dispersion = average(residuals.square()).clamp_min(GAUSSIAN_DISPERSION)[..., None]
        covariance = torch.linalg.inv(gram / dispersion + (1 / variances[..., 0]).diag_embed())
        coefficients = covariance @ (features.mT @ (logs + residuals)[..., None]) / dispersion
        logs = (features @ coefficients)[..., 0]
        determined = 1 - covariance.diagonal(dim1=-2, dim2=-1)[..., None] / variances
        variances = coefficients.square() / (determined + doubt) + 1e-8

    leverage = ((features @ covariance) * features).sum(dim=-1) / dispersion[..., 0]
    left_out = _limited(logs - residuals * leverage / (1 - leverage).clamp_min(0.5))
    level = 0.5 * (average((sizes / left_out.exp()).square()) / average(sizes.square())).log()
    return NoiseModel(low, high, centre, coefficients, level), (left_out + level).exp()


def _features(covariates: Tensor) -> Tensor:
    return torch.cat([covariates, 2 * (1 + covariates.square()).sqrt()], dim=-1)


def _limited(logs: Tensor) -> Tensor:
    return logs.clamp(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)
