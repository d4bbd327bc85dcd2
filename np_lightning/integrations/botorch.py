"""A BoTorch model. It needs the ``botorch`` extra."""

from typing import Any, cast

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
from np_lightning.models.conditioned import Conditioned
from np_lightning.models.queries import in_chunks
from np_lightning.models.weights import DEFAULT_WEIGHTS, Weights, shared_model
from np_lightning.storage.packing import packed, unpacked
from np_lightning.tabular.conditioning import ConditionedBatch, split_outputs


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
                "point. Use the weights `kernel`, a model with the likelihood low_rank, or q=1 and no pending or "
                "baseline points, as LogExpectedImprovement."
            )


class NPModel(Model):
    """A trained Neural Process, conditioned on the evaluations so far. There is nothing to fit.

    Args:
        train_X: [n, d]
        train_Y: [n, m]. The outputs are predicted apart from each other.
        model: Shipped weights, a checkpoint or a model. The default takes up to 64 inputs on any scale. One that
            gives no covariance serves only for q=1, and its variance always includes the noise.
    """

    def __init__(self, train_X: Tensor, train_Y: Tensor, model: Weights = DEFAULT_WEIGHTS) -> None:
        super().__init__()
        if train_X.ndim != 2 or train_Y.ndim != 2 or len(train_Y) != len(train_X):
            raise UsageError(
                f"train_X must be [n, d] and train_Y [n, m], got {list(train_X.shape)} and {list(train_Y.shape)}."
            )
        if train_Y.isnan().all(dim=0).any():
            raise UsageError("train_Y has an output that is never observed.")
        self._points = [part.detach().cpu().double().numpy().copy() for part in (train_X, train_Y)]
        self._num_outputs = train_Y.shape[1]
        self._condition(shared_model(model))

    def _condition(self, network: NeuralProcess) -> None:
        # As a submodule, the network would be cast in place by acquisition functions.
        x, y = self._points
        self._predict = cast(Conditioned, ConditionedBatch(network, split_outputs(network, x, y)).predict)

    def __getstate__(self) -> dict[str, Any]:
        if "_points" not in vars(self):  # from a pickle of version 0.1.0, which holds only its conditioning
            return vars(self)
        return vars(self) | {"_predict": None, "_network": packed(self._predict.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        network = state.pop("_network", None)
        super().__setstate__(state)
        if network is not None:
            self._condition(unpacked(network))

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
        points, q = X.reshape(1, -1, X.shape[-1]).expand(self._predict.num_tasks, -1, -1), X.shape[-2]
        if cast(NeuralProcess, self._predict.model).independent_targets:
            parts = [prediction for prediction, _ in in_chunks(self._predict, points, block=q)]
        else:
            parts = [self._predict(point) for point in points.split(1, dim=1)]

        def by_output(name: str) -> Tensor:
            return torch.cat([getattr(part, name) for part in parts], dim=1).mT.reshape(-1, *X.shape[:-1]).to(X)

        blocks = [covariance_of(part, observation_noise is True, q) for part in parts]
        joint = [block for block in blocks if block is not None]
        if joint:
            covariances = torch.cat(joint, dim=2).reshape(-1, *X.shape[:-1], q).to(X)
        else:
            covariances = by_output("variance").diag_embed()
        means, outputs = by_output("mean"), output_indices or range(self.num_outputs)
        covariances = covariances[list(outputs)]
        if isinstance(observation_noise, Tensor) and joint:
            noise = observation_noise.expand(*X.shape[:-1], len(outputs))
            covariances = covariances + noise.movedim(-1, 0).diag_embed()
        normals = [
            MultivariateNormal(means[i], to_linear_operator(c)) for i, c in zip(outputs, covariances, strict=True)
        ]
        wrapped = GPyTorchPosterior if joint else MarginalPosterior
        posterior = wrapped(MultitaskMultivariateNormal.from_independent_mvns(normals) if normals[1:] else normals[0])
        if posterior_transform is None:
            return posterior
        return wrapped(posterior_transform(posterior=posterior, X=X).distribution)
