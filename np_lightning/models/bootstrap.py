"""BNP and BANP: uncertainty about the function comes from bootstrapping the context's residuals."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from np_lightning.batch import Batch, full_mask, observed_values
from np_lightning.distributions import IndependentNormal, NormalMixture
from np_lightning.errors import UsageError
from np_lightning.likelihoods import Gaussian
from np_lightning.models.conditional import MixtureProcess
from np_lightning.nn.decoder import linear_of_parts
from np_lightning.nn.set_encoders import per_draw


class BootstrapState(NamedTuple):
    real: list[Any]  # the paths' states for the B real contexts
    bootstrapped: list[Any]  # and for the K B bootstrapped ones
    num_samples: int


class BootstrapProcess(MixtureProcess):
    def __init__(self, dim_x: int = 1, dim_y: int = 1, **kwargs: Any) -> None:
        super().__init__(dim_x=dim_x, dim_y=dim_y, **kwargs)
        if not isinstance(self.output_likelihood, Gaussian):
            raise UsageError(
                f"{type(self).__name__} resamples Gaussian residuals, so it cannot take the likelihood "
                f"{self.output_likelihood}. CNP, CANP, NP and ANP can."
            )
        self.adaptation = nn.Linear(2 * self.width, self.width, bias=False)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> BootstrapState:
        num_samples = self.train_samples if self._encoding_for_loss else self.num_samples
        # Autocast caches its casts of the weights, and would reuse those that the bootstrap made without gradient.
        with torch.autocast(xc.device.type, enabled=False):
            contexts = self.bootstrap(xc, yc, mask, num_samples)
        return BootstrapState(super().encode(xc, yc, mask), super().encode(*contexts), num_samples)

    def decode(self, state: BootstrapState, xt: Tensor, mask: Tensor | None) -> NormalMixture:
        return self._mixture(state, self.decoder.preactivation(self.features(state.real, xt), xt), xt, mask)

    def loss(self, batch: Batch) -> Tensor:
        """The base model's negative log-likelihood plus the mixture's."""
        batch = batch.with_context_as_targets()
        state = self._encode_for_loss(batch)
        preactivation = self.decoder.preactivation(self.features(state.real, batch.xt), batch.xt)
        mean, std = self.decoder(preactivation)
        base = IndependentNormal(mean, std, batch.target_mask)
        mixture = self._mixture(state, preactivation, batch.xt, batch.target_mask)
        return -((base.log_prob(batch.yt) + mixture.log_prob(batch.yt)) / batch.count_targets()).mean()

    def join_attention(self, name: str, pieces: list[Tensor], state: Any, batch: Batch) -> Tensor | None:
        """For the real context. The calls before are the bootstrap's fit, and the last is for its contexts."""
        return pieces[-2] if len(pieces) > 1 else None

    @torch.no_grad()
    def bootstrap(
        self, xc: Tensor, yc: Tensor, mask: Tensor | None, num_samples: int
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """K new contexts for each task: their inputs [B, N, dx], outputs [K B, N, dy] and mask [K B, N]."""
        xc, yc, mask = _sorted(xc, yc, self.read_outputs(yc, mask)[1])
        # Drawn point by point on the CPU, so that padding does not change the real points' draws.
        # A CUDA graph can hold no work on the CPU.
        source = xc.device if torch.compiler.is_compiling() else "cpu"
        uniform = torch.rand(xc.shape[1], 2, num_samples * len(xc), device=source).to(xc.device).permute(1, 2, 0)
        real = full_mask(xc, mask).repeat(num_samples, 1)
        mask = None if mask is None else real
        points, residuals = (uniform * real.sum(dim=1, keepdim=True)).long()  # [K B, N]

        counts = xc.new_zeros(real.shape).scatter_add(1, points, real.to(xc.dtype))  # how often each point was drawn
        y, _ = self.read_outputs(yc, None)
        features = self.features([path(xc, y, counts) for path in self.paths], xc)
        mean, std = self.decoder(self.decoder.preactivation(features, per_draw(xc, counts)))
        residual = ((per_draw(yc, counts) - mean) / std).take_along_dim(residuals[..., None], 1)
        seen = observed_values(residual, mask)  # a gap moves with its residual
        centre = residual.where(seen, 0).sum(dim=1, keepdim=True) / seen.sum(dim=1, keepdim=True).clamp_min(1)
        return xc, mean + std * (residual - centre), mask

    def _mixture(self, state: BootstrapState, preactivation: Tensor, xt: Tensor, mask: Tensor | None) -> NormalMixture:
        features = self.features(state.bootstrapped, xt)
        shift = linear_of_parts(features, self.adaptation).unflatten(0, (state.num_samples, -1))
        mean, std = self.decoder(preactivation + shift)
        return NormalMixture(mean, std, mask)


class BNP(BootstrapProcess):
    """Bootstrapping NP: CNP with the bootstrap path."""


class BANP(BootstrapProcess):
    """Bootstrapping Attentive NP: CANP with the bootstrap path."""

    attentive = True


def _sorted(xc: Tensor, yc: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
    """Put the real points first, in lexicographic order, so that a seed picks the same points in any given order."""
    points = torch.cat([(~full_mask(xc, mask))[..., None].to(xc.dtype), xc, yc], dim=-1)
    for column in reversed(range(points.shape[-1])):
        points = points.take_along_dim(points[..., column, None].argsort(dim=1, stable=True), dim=1)
    padding, xc, yc = points.split([1, xc.shape[-1], yc.shape[-1]], dim=-1)
    return xc, yc, None if mask is None else padding[..., 0] == 0
