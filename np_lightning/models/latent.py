"""NP and ANP: the second path is a Gaussian latent variable that all targets share."""

from typing import Any, cast

from torch import Tensor
from torch.distributions import Normal

from np_lightning.batch import Batch, observed_values
from np_lightning.distributions import DrawMixture, IndependentPrediction, LowRankMixture, NormalMixture
from np_lightning.distributions.draws import log_mean_exp
from np_lightning.likelihoods import Gaussian
from np_lightning.models.conditional import MixtureProcess

LATENT_STD_FLOOR = 0.1


class LatentProcess(MixtureProcess):
    pooled_outputs = 2  # the latent's mean and std

    def latent(self, x: Tensor, y: Tensor, mask: Tensor | None) -> Normal:
        """The latent's distribution given some points: [B, D]."""
        mean, raw_std = self.paths[1](x, *self.read_outputs(y, mask)).to(self.dtype).chunk(2, dim=-1)
        return Normal(mean, LATENT_STD_FLOOR + (1 - LATENT_STD_FLOOR) * raw_std.sigmoid(), validate_args=False)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> tuple[Any, Any]:
        """The first path's state, and draws of the latent. The loss gets the latent's distribution instead."""
        prior = self.latent(xc, yc, mask)
        deterministic = self.paths[0](xc, *self.read_outputs(yc, mask))
        return deterministic, prior if self._encoding_for_loss else prior.rsample((self.num_samples,))

    def decode(self, state: tuple[Any, Tensor], xt: Tensor, mask: Tensor | None) -> DrawMixture | LowRankMixture:
        deterministic, z = state  # z is [K, B, D]
        features = [self.paths[0].query(deterministic, xt), z[:, :, None]]
        parameters, head = self.decoder(self.decoder.preactivation(features, xt)), self.decoder.rest
        if isinstance(head.likelihood, Gaussian):
            return NormalMixture(parameters[0], parameters[1], mask)
        if self.joint:  # each draw's components join one mixture
            merged = (part.movedim(-4, 0).flatten(0, 1) for part in parameters)
            return cast(LowRankMixture, head.predict([*merged], mask, xt))
        draws = head.predict([part.flatten(-4, -3) for part in parameters], None)
        return DrawMixture(cast(IndependentPrediction, draws), len(z), mask)

    def loss(self, batch: Batch) -> Tensor:
        """The importance-weighted bound, per point, with q(z | all points) as proposal and p(z | context) as prior."""
        batch = batch.with_context_as_targets()
        deterministic, prior = self._encode_for_loss(batch)
        if self._flags_gaps:
            posterior = self.latent(batch.xt, batch.yt, batch.target_mask)
        else:  # it can read only complete points
            complete = observed_values(batch.yt, batch.target_mask).all(dim=-1)
            posterior = self.latent(batch.xt, batch.yt.where(complete[..., None], 0), complete)
        z = posterior.rsample((self.train_samples,))
        state = deterministic, z
        log_likelihood = self.decode(state, batch.xt, batch.target_mask).component_log_prob(batch.yt)  # [K, B]
        if self.joint:
            log_likelihood = log_mean_exp(log_likelihood.unflatten(0, (len(z), -1)).transpose(0, 1))
        if self.train_samples == 1:
            bound = log_likelihood[0] - _kl_divergence(posterior, prior).sum(dim=-1)
        else:
            bound = log_mean_exp(log_likelihood + (prior.log_prob(z) - posterior.log_prob(z)).sum(dim=-1))
        return -(bound / batch.count_targets()).mean()


class NP(LatentProcess):
    """Neural Process: CNP with a latent variable."""


class ANP(LatentProcess):
    """Attentive NP: CANP with a latent variable."""

    attentive = True


def _kl_divergence(q: Normal, p: Normal) -> Tensor:
    """Written out, since torch.compile cannot follow the lookup in torch's own."""
    ratio = (q.scale / p.scale).square()
    return 0.5 * (ratio + ((q.loc - p.loc) / p.scale).square() - 1 - ratio.log())
