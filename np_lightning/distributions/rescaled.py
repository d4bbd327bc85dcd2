"""A prediction in the units of the table that its model was trained on."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributions.constraints import Constraint

from np_lightning.batch import observed_values
from np_lightning.distributions.base import Prediction, sum_seen


class Rescaled(Prediction):
    """shift + scale y, for y from any prediction. ``shift`` and ``scale`` are [dy], and results lie on their device."""

    def __init__(self, standard: Prediction, shift: Tensor, scale: Tensor, mask: Tensor | None) -> None:
        super().__init__((*standard.batch_shape, *standard.event_shape), mask)
        self.standard, self.shift, self.scale = standard, shift, scale
        self.has_rsample = standard.has_rsample

    @property
    def support(self) -> Constraint:
        """Only outputs on the real line are ever shifted or scaled: see ``agree_with_data``."""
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
