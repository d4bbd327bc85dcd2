"""Mixtures over draws of a latent variable, or over bootstrapped contexts."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributions.constraints import Constraint

from np_lightning.batch import observed_values
from np_lightning.distributions.base import IndependentPrediction, Prediction, bisect
from np_lightning.distributions.normal import IndependentNormal


def log_mean_exp(values: Tensor) -> Tensor:
    """Over the first dimension."""
    return values.logsumexp(dim=0) - math.log(len(values))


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
