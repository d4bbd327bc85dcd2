"""A BoTorch model. It needs the ``botorch`` extra."""

from pathlib import Path
from typing import Any

import torch
from botorch.exceptions import UnsupportedError
from botorch.models.model import Model
from botorch.posteriors import GPyTorchPosterior, Posterior
from gpytorch.distributions import MultivariateNormal
from linear_operator.operators import DiagLinearOperator
from torch import Tensor

from np_lightning.errors import UsageError
from np_lightning.integrations.arrays import shared_model
from np_lightning.models import NeuralProcess


class MarginalPosterior(GPyTorchPosterior):
    """Means and variances at any number of points, and samples at one."""

    def rsample_from_base_samples(self, sample_shape: torch.Size, base_samples: Tensor) -> Tensor:
        self._require_one_point()
        return super().rsample_from_base_samples(sample_shape, base_samples)

    def rsample(self, sample_shape: torch.Size | None = None) -> Tensor:
        self._require_one_point()
        return super().rsample(sample_shape)

    def _require_one_point(self) -> None:
        if self.mean.shape[-2] > 1:
            raise UnsupportedError(
                "NPModel predicts each point on its own, so a joint batch of q > 1 would be q copies of the best "
                "point. Use q=1, and no pending or baseline points."
            )


class NPModel(Model):
    """A trained Neural Process, conditioned on the evaluations so far. There is nothing to fit.

    Args:
        train_X: [n, d]
        train_Y: [n, 1]
        model: Shipped weights, a checkpoint or a model. The default takes 1 to 3 inputs on any scale.
    """

    def __init__(self, train_X: Tensor, train_Y: Tensor, model: str | Path | NeuralProcess = "general") -> None:
        super().__init__()
        if train_X.ndim != 2 or train_Y.shape != (len(train_X), 1):
            raise UsageError(
                f"train_X must be [n, d] and train_Y [n, 1], got {list(train_X.shape)} and {list(train_Y.shape)}."
            )
        network = shared_model(model)
        # Only the closure is kept. As a submodule, the network would be cast in place by acquisition functions.
        with torch.no_grad():
            self._predict = network.condition(train_X[None], train_Y[None])
        self._independent = network.independent_targets

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size()

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: Any = None,
    ) -> Posterior:
        """At X [..., q, d]. A Neural Process cannot tell signal from noise, so the variance always has both."""
        points = X.reshape(1, -1, X.shape[-1])
        parts = [self._predict(chunk) for chunk in ([points] if self._independent else points.split(1, dim=1))]
        mean, variance = (
            torch.cat([getattr(part, name) for part in parts], dim=1).reshape(X.shape[:-1]).to(X)
            for name in ("mean", "variance")
        )
        posterior = MarginalPosterior(MultivariateNormal(mean, DiagLinearOperator(variance)))
        if posterior_transform is None:
            return posterior
        return MarginalPosterior(posterior_transform(posterior=posterior, X=X).distribution)
