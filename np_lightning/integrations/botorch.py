"""A BoTorch model. It needs the ``botorch`` extra."""

from pathlib import Path
from typing import Any

import torch
from botorch.exceptions import UnsupportedError
from botorch.models.model import Model
from botorch.posteriors import GPyTorchPosterior, Posterior
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from linear_operator import to_linear_operator
from torch import Tensor

from np_lightning.errors import UsageError
from np_lightning.mixture import covariance_of
from np_lightning.models import NeuralProcess
from np_lightning.prediction.arrays import DEFAULT_WEIGHTS, shared_model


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
                "These weights predict each point on its own, so a joint batch of q > 1 would be q copies of the best "
                "point. Use the weights `kernel`, or q=1 and no pending or baseline points, as LogExpectedImprovement."
            )


class NPModel(Model):
    """A trained Neural Process, conditioned on the evaluations so far. There is nothing to fit.

    Args:
        train_X: [n, d]
        train_Y: [n, m]. The outputs are predicted apart from each other.
        model: Shipped weights, a checkpoint or a model. The default takes up to 64 inputs on any scale. One that
            gives no covariance serves only for q=1, and its variance always includes the noise.
    """

    def __init__(self, train_X: Tensor, train_Y: Tensor, model: str | Path | NeuralProcess = DEFAULT_WEIGHTS) -> None:
        super().__init__()
        if train_X.ndim != 2 or train_Y.ndim != 2 or len(train_Y) != len(train_X):
            raise UsageError(
                f"train_X must be [n, d] and train_Y [n, m], got {list(train_X.shape)} and {list(train_Y.shape)}."
            )
        network = shared_model(model)
        yc = train_Y.T[..., None] if network.dim_y == 1 else train_Y[None]
        self._num_tasks, self._num_outputs = len(yc), train_Y.shape[1]
        # As a submodule, the network would be cast in place by acquisition functions.
        with torch.no_grad():
            self._predict = network.condition(train_X.expand(len(yc), -1, -1), yc)
        self._independent = network.independent_targets

    @property
    def num_outputs(self) -> int:
        return self._num_outputs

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
        """At X [..., q, d]: of the function, or with ``observation_noise`` of new observations.

        A tensor [..., q, m] gives the noise's variance in place of the model's estimate.
        """
        points, q = X.reshape(1, -1, X.shape[-1]).expand(self._num_tasks, -1, -1), X.shape[-2]
        parts = [self._predict(chunk) for chunk in ([points] if self._independent else points.split(1, dim=1))]

        def by_output(name: str) -> Tensor:
            return torch.cat([getattr(part, name) for part in parts], dim=1).mT.reshape(-1, *X.shape[:-1]).to(X)

        joint = covariance_of(parts[0], observation_noise is True, q)
        covariances = by_output("variance").diag_embed() if joint is None else joint.reshape(-1, *X.shape[:-1], q).to(X)
        means, outputs = by_output("mean"), output_indices or range(self.num_outputs)
        covariances = covariances[list(outputs)]
        if isinstance(observation_noise, Tensor) and joint is not None:
            noise = observation_noise.expand(*X.shape[:-1], len(outputs))
            covariances = covariances + noise.movedim(-1, 0).diag_embed()
        normals = [
            MultivariateNormal(means[i], to_linear_operator(c)) for i, c in zip(outputs, covariances, strict=True)
        ]
        wrapped = MarginalPosterior if joint is None else GPyTorchPosterior
        posterior = wrapped(MultitaskMultivariateNormal.from_independent_mvns(normals) if normals[1:] else normals[0])
        if posterior_transform is None:
            return posterior
        return wrapped(posterior_transform(posterior=posterior, X=X).distribution)
