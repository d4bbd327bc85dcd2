"""The distributions of single values that the likelihoods need beyond torch's own."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.distributions import Categorical, Chi2, Distribution, Gamma, NegativeBinomial, StudentT, constraints
from torch.nn import functional as F

from np_lightning.distributions.marginals import icdf_of
from np_lightning.runtime.devices import float64_device


class Counts(NegativeBinomial):
    def log_prob(self, value: Tensor) -> Tensor:
        """In float64: it is a small difference of log-factorials, which in float32 is off by 0.1 at 100,000."""
        shape, logits, count = (
            part.to(float64_device(value.device)).double() for part in (self.total_count, self.logits, value)
        )
        ways = (shape + count).lgamma() - (1 + count).lgamma() - shape.lgamma()
        return (ways + shape * F.logsigmoid(-logits) + count * F.logsigmoid(logits)).to(value.dtype).to(value.device)


class FiniteStudentT(StudentT):
    """With more than two degrees of freedom. Torch's own checks them, which reads from the device and raises at NaN."""

    def __init__(self, df: Tensor, loc: Tensor, scale: Tensor) -> None:
        self.df, self.loc, self.scale = torch.broadcast_tensors(df, loc, scale)
        self._chi2 = Chi2(self.df, validate_args=False)
        Distribution.__init__(self, self.df.shape, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * self.df / (self.df - 2)


class NumberedClasses(Categorical):
    """With the mean, variance and quantiles of a class's number, which have a meaning where classes have an order."""

    @property
    def _numbers(self) -> Tensor:
        return torch.arange(self.logits.shape[-1], dtype=self.logits.dtype, device=self.logits.device)

    @property
    def mean(self) -> Tensor:
        return (self.logits.exp() * self._numbers).sum(dim=-1)

    @property
    def variance(self) -> Tensor:
        return (self.logits.exp() * (self._numbers - self.mean[..., None]).square()).sum(dim=-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (self.logits.exp() * (self._numbers <= value[..., None])).sum(dim=-1)

    def icdf(self, value: Tensor) -> Tensor:
        return (self.logits.exp().cumsum(dim=-1)[..., :-1] < value[..., None]).sum(dim=-1).to(value.dtype)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return super().sample(torch.Size(sample_shape)).to(self.logits.dtype)


class ZeroOrGamma(Distribution):
    """Positive with probability sigmoid(``logits``), and then an ``amount`` from a gamma distribution."""

    arg_constraints: dict = {}
    support = constraints.nonnegative
    has_atoms = True

    def __init__(self, logits: Tensor, shape: Tensor, rate: Tensor) -> None:
        super().__init__(logits.shape, validate_args=False)
        self.logits, self.amount = logits, Gamma(shape, rate, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self.logits.sigmoid() * self.amount.mean

    @property
    def variance(self) -> Tensor:
        return self.logits.sigmoid() * (self.amount.variance + (-self.logits).sigmoid() * self.amount.mean.square())

    def log_prob(self, value: Tensor) -> Tensor:
        positive = F.logsigmoid(self.logits) + self.amount.log_prob(value.where(value > 0, 1))
        return positive.where(value > 0, F.logsigmoid(-self.logits))

    def cdf(self, value: Tensor) -> Tensor:
        return (-self.logits).sigmoid() + self.logits.sigmoid() * self.amount.cdf(value)

    def icdf(self, value: Tensor) -> Tensor:
        share_of_positive = (value - (-self.logits).sigmoid()) / self.logits.sigmoid()
        return cast(Tensor, icdf_of(self.amount, share_of_positive.nan_to_num(0).clamp(0, 1)))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        amount = self.amount.sample(torch.Size(sample_shape))
        return amount.where(torch.rand_like(amount) < self.logits.sigmoid(), 0)
