"""Predictions made of torch's own distributions, which know nothing of padding or gaps, and often have no ``cdf``."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, distributions
from torch.distributions import Distribution, Independent, constraints
from torch.distributions.constraints import Constraint

from np_lightning.distributions.base import IndependentPrediction, Prediction, bisect
from np_lightning.distributions.supports import bounds, moved_inside
from np_lightning.errors import UsageError

#: For those that lack a ``cdf`` or an ``icdf`` in torch: their names and arguments in ``scipy.stats``.
IN_SCIPY: dict[type, tuple[str, Callable[[Any], tuple]]] = {
    distributions.StudentT: ("t", lambda d: (d.df, d.loc, d.scale)),
    distributions.Gamma: ("gamma", lambda d: (d.concentration, 0, 1 / d.rate)),
    distributions.Beta: ("beta", lambda d: (d.concentration1, d.concentration0)),
    distributions.Bernoulli: ("bernoulli", lambda d: (d.probs,)),
    distributions.Binomial: ("binom", lambda d: (d.total_count, d.probs)),
    distributions.Poisson: ("poisson", lambda d: (d.rate,)),
    distributions.NegativeBinomial: ("nbinom", lambda d: (d.total_count, (-d.logits.cpu().double()).sigmoid())),
}
COUNTING = (distributions.Bernoulli, distributions.Binomial, distributions.Poisson, distributions.NegativeBinomial)
#: So many draws stand in for a ``cdf`` that neither has.
DRAWS = 500


def as_prediction(decoded: Distribution, mask: Tensor | None = None) -> Prediction:
    """``mask`` is that of the targets."""
    if isinstance(decoded, Prediction):
        return decoded
    of_each_value = len(_unwrapped(decoded).event_shape) == 0
    return Marginals(decoded, mask) if of_each_value else TorchPrediction(decoded, mask)


class TorchPrediction(Prediction):
    """Any distribution over [B, M, dy], which is its ``whole``."""

    def __init__(self, whole: Distribution, mask: Tensor | None = None) -> None:
        super().__init__((*whole.batch_shape, *whole.event_shape), mask)
        self.whole, self.each, self.has_rsample = whole, _unwrapped(whole), whole.has_rsample

    @property
    def mean(self) -> Tensor:
        return self.whole.mean

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    @property
    def stddev(self) -> Tensor:
        return self.whole.stddev

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.whole.sample(torch.Size(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.whole.rsample(torch.Size(sample_shape))

    def entropy(self) -> Tensor:
        return self.whole.entropy()

    def _log_prob(self, value: Tensor) -> Tensor:
        filled, seen = self._observed(value)
        log_prob = self.each.log_prob(filled)
        if log_prob.ndim == 2:  # one for each target
            self._require(seen.all(dim=-1) == seen.any(dim=-1), "a target's missing outputs")
            return log_prob.where(seen.all(dim=-1), 0).sum(dim=-1)
        is_own = not type(self.each).__module__.startswith("torch.")  # and so may have been given the mask
        self._require(~value.isnan() if is_own else seen, "padding and missing targets")
        return log_prob

    def _require(self, holds: Tensor, what: str) -> None:
        if not torch.compiler.is_compiling() and not holds.all():
            raise UsageError(
                f"decode returned a {type(self.each).__name__}, which cannot leave {what} out of its score. "
                "Return a JointNormal, or a distribution of each target and output by itself."
            )

    def cdf(self, value: Tensor) -> Tensor:
        found = cdf_of(self.each, value)
        return _cdf_of_draws(self._draws, value) if found is None else found

    def icdf(self, value: Tensor | float) -> Tensor:
        found = icdf_of(self.each, self._like_mean(value))
        return _quantile_of_draws(self._draws, self._like_mean(value)) if found is None else found

    @cached_property
    def _draws(self) -> Tensor:
        return _sorted_draws(self.whole)

    def _like_mean(self, value: Tensor | float) -> Tensor:
        return torch.as_tensor(value, dtype=self.mean.dtype).to(self.mean.device)


class Marginals(TorchPrediction, IndependentPrediction):
    """A distribution of single values, with batch shape [B, M, dy]."""

    @property
    def support(self) -> Constraint:
        with suppress(NotImplementedError):
            return _of_single_values(self.each.support or constraints.real)
        return constraints.real

    @property
    def is_density(self) -> bool:
        return not (self.support.is_discrete or getattr(self.each, "has_atoms", False))

    @property
    def is_ordered(self) -> bool:
        return not isinstance(self.each, distributions.Categorical)

    @property
    def mode(self) -> Tensor:
        return self.each.mode

    def log_densities(self, value: Tensor) -> Tensor:
        return self.each.log_prob(value)

    def _observed(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """Zero may lie outside the support, where a gradient would be NaN."""
        filled, seen = super()._observed(value.to(self.mean.dtype))
        return filled.where(seen, moved_inside(self.support, torch.zeros_like(filled))), seen

    _log_prob = IndependentPrediction._log_prob

    def entropy(self) -> Tensor:
        return self._sum_real(self.each.entropy())

    def cdf(self, value: Tensor) -> Tensor:
        value = self._like_mean(value)
        _, high = bounds(self.support)
        value = value.floor() if self.support.is_discrete else value
        inside = self.support.check(value)
        valid = value.where(inside, moved_inside(self.support, torch.zeros_like(value)))
        found = cdf_of(self.each, valid)
        found = _cdf_of_draws(self._draws, valid) if found is None else found
        is_above = torch.zeros_like(inside) if high is None else value >= high
        return found.where(inside, is_above.to(found.dtype))

    def icdf(self, value: Tensor | float) -> Tensor:
        share = self._like_mean(value)
        if (found := icdf_of(self.each, share)) is not None:
            return found
        if cdf_of(self.each, moved_inside(self.support, torch.zeros_like(self.mean))) is None:
            return _quantile_of_draws(self._draws, share)
        # By Chebyshev's inequality, the quantile lies within so many stds of the mean.
        reach = self.stddev / torch.minimum(share, 1 - share).sqrt()
        found = bisect(self.cdf, share, self.mean - reach, self.mean + reach)
        return found.round() if self.support.is_discrete else found


def cdf_of(each: Distribution, value: Tensor) -> Tensor | None:
    """From torch, or else from scipy without gradients. None if neither has it."""
    with suppress(NotImplementedError):
        return each.cdf(value)
    return _from_scipy(each, "cdf", value)


def icdf_of(each: Distribution, share: Tensor) -> Tensor | None:
    with suppress(NotImplementedError):
        return each.icdf(share)
    found, is_discrete = _from_scipy(each, "ppf", share), isinstance(each, COUNTING)
    return found.clamp_min(0) if found is not None and is_discrete else found  # scipy gives -1 at 0


def _from_scipy(each: Distribution, function: str, value: Tensor) -> Tensor | None:
    from scipy import stats  # which takes half a second

    for cls, (name, arguments) in IN_SCIPY.items():
        if isinstance(each, cls):
            arrays = (torch.as_tensor(part).detach().cpu().double().numpy() for part in (value, *arguments(each)))
            found = getattr(getattr(stats, name), function)(*arrays)
            return torch.as_tensor(found).to(value.dtype).to(value.device)
    return None


def _sorted_draws(whole: Distribution) -> Tensor:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return whole.sample(torch.Size([DRAWS])).sort(dim=0).values


def _cdf_of_draws(draws: Tensor, value: Tensor) -> Tensor:
    return (draws <= value.unsqueeze(-4)).to(value.dtype).mean(dim=-4)


def _quantile_of_draws(draws: Tensor, share: Tensor) -> Tensor:
    rank = (share * len(draws)).ceil().long().clamp(1, len(draws)) - 1
    rank = rank.expand(torch.broadcast_shapes(rank.shape, draws.shape[1:]))
    return draws.gather(0, rank.reshape(-1, *draws.shape[1:])).view(rank.shape)


def _unwrapped(whole: Distribution) -> Distribution:
    while isinstance(whole, Independent):
        whole = whole.base_dist
    return whole


def _of_single_values(support: Constraint) -> Constraint:
    """A mixture's is that of its components."""
    return getattr(support, "base_constraint", support)
