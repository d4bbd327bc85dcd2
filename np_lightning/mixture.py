"""A mixture of Gaussians for each target and output."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from np_lightning.distributions import IndependentPrediction, LowRankMixture, Rescaled
from np_lightning.distributions.normal import mixture_quantile, normal_cdf, normal_log_density


class IndependentMixture(IndependentPrediction):
    """``loc``, ``scale`` and the unnormalised log-weights ``logits`` are [K, B, M, dy] for K components."""

    has_rsample = True

    def __init__(self, loc: Tensor, scale: Tensor, logits: Tensor, mask: Tensor | None = None) -> None:
        super().__init__(loc.shape[1:], mask)
        self.loc, self.scale, self.log_weights = loc, scale, logits.log_softmax(dim=0)

    @property
    def mean(self) -> Tensor:
        return self._average(self.loc)

    @property
    def variance(self) -> Tensor:
        return self._average(self.scale.square() + (self.loc - self.mean).square())

    @property
    def stddev(self) -> Tensor:
        """In units of the largest part, since float32 cannot hold the square of 1e20."""
        gaps = self.loc - self.mean
        unit = self.scale.maximum(gaps.abs()).amax(dim=0).detach()
        return unit * self._average((self.scale / unit).square() + (gaps / unit).square()).sqrt()

    def _average(self, components: Tensor) -> Tensor:
        return (self.log_weights.exp() * components).sum(dim=0)

    def log_densities(self, value: Tensor) -> Tensor:
        each = normal_log_density(value.to(self.loc.dtype).unsqueeze(-4), self.loc, self.scale)
        return (self.log_weights + each).logsumexp(dim=-4)

    def cdf(self, value: Tensor) -> Tensor:
        parts = zip(self.log_weights.exp(), self.loc, self.scale, strict=True)
        return torch.stack([weight * normal_cdf(value, loc, scale) for weight, loc, scale in parts]).sum(dim=0)

    def icdf(self, value: Tensor | float) -> Tensor:
        return mixture_quantile(value, self.log_weights.exp(), self.loc, self.scale)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """A draw y keeps its place F(y) as the parameters move, so dy = -dF / p(y). That reaches the weights too."""
        draw = self.sample(sample_shape)
        place, density = self.cdf(draw), self.log_densities(draw).detach().exp()
        return draw - (place - place.detach()) / density.clamp_min(torch.finfo(density.dtype).tiny)

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        chosen = Categorical(logits=self.log_weights.movedim(0, -1)).sample(torch.Size(sample_shape)).unsqueeze(-4)
        shape = (*sample_shape, *self.loc.shape)
        loc, scale = (part.expand(shape).gather(-4, chosen).squeeze(-4) for part in (self.loc, self.scale))
        return loc + scale * torch.randn_like(loc)


class CorrelatedMixture(IndependentMixture):
    """It scores each target by itself, and also knows how the targets vary together.

    ``correlation(block, noise)`` gives their covariance over the product of their stds, which include the noise.
    """

    def __init__(
        self, loc: Tensor, scale: Tensor, logits: Tensor, mask: Tensor | None, correlation: Callable[..., Tensor]
    ) -> None:
        super().__init__(loc, scale, logits, mask)
        self.correlation = correlation

    def covariance(self, noise: bool = True, block: int | None = None) -> Tensor:
        """[B, dy, M, M] in float64, of new observations or else of the function itself. Outputs are independent.

        With ``block``, only within each run of so many targets: [B, dy, M / block, block, block].
        """
        correlation = self.correlation(block or self.event_shape[0], noise)
        std = self.stddev.mT.to(correlation.device).double().reshape(correlation.shape[:-1])
        covariance = correlation * std[..., None] * std[..., None, :]
        return covariance if block else covariance[:, :, 0]


def covariance_of(prediction: Distribution, noise: bool = True, block: int | None = None) -> Tensor | None:
    """The ``covariance`` of a CorrelatedMixture or a LowRankMixture, also in a table's units. None for any other."""
    if isinstance(prediction, Rescaled):
        if (standard := covariance_of(prediction.standard, noise, block)) is None:
            return None
        return standard * prediction.scale.to(standard.device).square().view(-1, *[1] * (standard.ndim - 2))
    return prediction.covariance(noise, block) if isinstance(prediction, CorrelatedMixture | LowRankMixture) else None
