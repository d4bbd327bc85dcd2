"""What every prediction offers, for the targets of B tasks: batch shape [B], event shape [M, dy]."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.distributions import Distribution, constraints
from torch.distributions.constraints import Constraint

from np_lightning.batch import observed_values, zero_padding
from np_lightning.distributions.supports import bounds, require_inside
from np_lightning.errors import UsageError

BISECTIONS = 40
QUADRATURE_NODES = 9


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
