"""Large contexts: some of the points become inducing points, and summarise all of them in linear time (FITC)."""

from collections.abc import Iterable

import torch
from torch import Tensor

from np_lightning.kernel.algebra import JITTER, Points, Posterior
from np_lightning.kernel.screening import row_keys


def spread_sample(x: Tensor, y: Tensor, count: int) -> Tensor:
    """The places of ``count`` of one task's rows, x [N, d] and y [N], whatever their order.

    One comes from each run of sorted rows, at a place that follows no cycle. The first and the last are among them.
    """
    by_output = y.argsort(stable=True)
    order = by_output[row_keys(x[None, by_output], torch.ones_like(y, dtype=torch.bool)[None])[0].argsort(stable=True)]
    starts = torch.arange(count + 1, device=x.device) * len(x) // count
    within = (1e4 * torch.arange(count, device=x.device).to(x.dtype).sin()) % 1
    places = starts[:-1] + (within * starts.diff()).long()
    places[-1] = len(x) - 1
    return order[places]


def summarise(
    sample: Posterior, sample_y: Tensor, chunks: Iterable[tuple[Points, Tensor]]
) -> tuple[Posterior, Tensor, Tensor]:
    """The posterior given every chunk's points and outputs [1, 1, P], with the kernel and support of ``sample``.

    Also the leave-one-out mean and variance at the support.
    """
    kernel, support = sample.kernel, sample.support
    prior = kernel.between(support, support) + (10 * JITTER * kernel.diagonal(support)).diag_embed()
    posterior = sample._replace(factor=torch.linalg.cholesky_ex(prior).L)

    def projected(points: Points) -> tuple[Tensor, Tensor]:
        """What the support cannot explain of a point counts as its noise."""
        w, variance = posterior.project(points)[0], kernel.diagonal(points)
        return w, (variance - w.square().sum(dim=-2)).clamp_min(0) + JITTER * variance + kernel.noise

    identity = torch.eye(prior.shape[-1], dtype=prior.dtype, device=prior.device)
    precision, pulled, energy, count = identity, prior.new_zeros(()), prior.new_zeros(()), 0
    for points, y in chunks:
        w, noise = projected(points)
        w, y = w * noise.rsqrt()[..., None, :], y * noise.rsqrt()
        precision, pulled = precision + w @ w.mT, pulled + w @ y[..., None]
        energy, count = energy + y.square().sum(), count + y.shape[-1]
    remainder = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(precision).L, identity, upper=False)
    explained = remainder @ pulled
    scale = (energy - explained.square().sum(dim=-2)).clamp_min(1e-9) / count
    posterior = posterior._replace(whitened=remainder.mT @ explained, scale=scale, remainder=remainder)

    w, noise = projected(support)
    kept = (1 - (remainder @ w).square().sum(dim=-2) / noise).clamp_min(1e-12)  # 1 - leverage
    residual = sample_y - (posterior.whitened.mT @ w)[..., 0, :]
    return posterior, sample_y - residual / kept, scale * noise / kept
