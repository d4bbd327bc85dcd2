"""The classical surrogate: a GP whose hyperparameters are fitted to each function's own points."""

from functools import partial

import torch
from torch import Tensor

from np_lightning.distributions import JointNormal
from np_lightning.evaluation.bayesopt import Predict
from np_lightning.priors.gp import KernelName, TaskGPs

#: Lengthscale, signal std, period and noise std: the bounds of the search, well beyond the objectives' own.
LOWEST, HIGHEST = (torch.tensor(bounds).double().log() for bounds in ([0.05, 0.1, 0.05, 0.005], [2.0, 3.0, 1.0, 0.2]))
#: A weak log-normal prior around the bounds' middle. Without one, two similar values look like a flat function.
MIDDLE, PRIOR_STD = (LOWEST + HIGHEST) / 2, 0.7
PROPOSAL_SCALES = (1.0, 0.2, 0.05, 0.005)  # in log space


class FittedGP:
    """Told the kernel's family. Maximises the posterior by a random search that goes on from step to step.

    A periodic kernel's likelihood has too many local maxima for gradients, and a search runs in one batch.
    Use it without repeats: a repeated point returns its frozen noise, which a likelihood takes for no noise at all.
    """

    def __init__(self, kernel: KernelName, seed: int = 0) -> None:
        self.kernel = kernel
        self.generator = torch.Generator().manual_seed(seed)
        self.log_parameters = MIDDLE[None]  # [B, 4] once fitted

    def __call__(self, xc: Tensor, yc: Tensor) -> Predict:
        best = self.log_parameters.expand(len(xc), -1)
        best_score = self._log_posterior(best, xc, yc)
        # Early on the estimate moves most, and trying one costs least.
        for scale in PROPOSAL_SCALES * max(1, 60 // max(xc.shape[1], 10)):
            step = scale * torch.randn(best.shape, generator=self.generator, dtype=best.dtype)
            proposal = (best + step).clamp(LOWEST, HIGHEST)
            score = self._log_posterior(proposal, xc, yc)
            best, best_score = torch.where((score > best_score)[:, None], proposal, best), score.maximum(best_score)
        self.log_parameters = best
        return partial(self._predict, best, xc, yc)

    def _predict(self, best: Tensor, xc: Tensor, yc: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        parts = [
            torch.cat(self._gps(own[None]).latent_marginals(x[None], y[None], xt[None]))
            for own, x, y, xt in zip(best, xc, yc, candidates, strict=True)
        ]
        mean, std = torch.stack(parts, dim=1)[..., 0]
        return mean, (std.square() + best[:, 3:].exp().square()).sqrt()

    def _gps(self, log_parameters: Tensor) -> TaskGPs:
        return TaskGPs(self.kernel, *log_parameters.exp().T[..., None, None])

    def _log_posterior(self, log_parameters: Tensor, x: Tensor, y: Tensor) -> Tensor:
        factor = torch.linalg.cholesky(self._gps(log_parameters).noisy_covariance(x))
        log_prior = -0.5 * ((log_parameters - MIDDLE) / PRIOR_STD).square().sum(dim=-1)
        return JointNormal(torch.zeros_like(y), factor).log_prob(y) + log_prior
