"""Large contexts: some of the rows become inducing points, and summarise all of them in linear time (FITC).

Everything here is for one task, with x [N, d] and y [N].
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from np_lightning.gp.algebra import JITTER, Points, Posterior
from np_lightning.gp.experts import Views
from np_lightning.gp.local_kriging import LocalKriging, fit_local_kriging, weightiest
from np_lightning.gp.outliers import outlier_candidates
from np_lightning.gp.repeats import row_keys

CHUNK = 2048
#: An input that takes at most MAX_LEVELS values in the sample has each of its values there ROWS_PER_LEVEL times.
MAX_LEVELS, ROWS_PER_LEVEL = 32, 5
#: The rows whose leave-one-out errors calibrate the prediction, and those of them that choose local kriging's kernel.
CHECKED_ROWS, KRIGING_ROWS = 8192, 512


def by_input(x: Tensor, y: Tensor) -> Tensor:
    """An order of the rows that does not depend on the given one, and follows the input if there is only one."""
    keys, by_output = row_keys(x[None], torch.ones_like(y, dtype=torch.bool)[None])[0], y.argsort(stable=True)
    return by_output[keys[by_output].argsort(stable=True)]


def evenly(rows: Tensor, count: int) -> Tensor:
    """At most ``count`` of ``rows``: the middle one of each run."""
    count = min(count, len(rows))
    return rows[(2 * torch.arange(count, device=rows.device) + 1) * len(rows) // max(2 * count, 1)]


def inducing_rows(x: Tensor, y: Tensor, count: int) -> Tensor:
    """Of rows sorted ``by_input``: ``count`` that are spread over them, and at most as many that those would miss.

    One comes from each run of rows, at a place that follows no cycle. The first and the last are among them.
    """
    starts = torch.arange(count + 1, device=x.device) * len(x) // count
    within = (1e4 * torch.arange(count, device=x.device).to(x.dtype).sin()) % 1
    spread = starts[:-1] + (within * starts.diff()).long()
    spread[-1] = len(x) - 1

    far = outlier_candidates(y[None], torch.ones_like(y, dtype=torch.bool)[None])[0]
    rare = [evenly(far.nonzero()[:, 0], 4 * ROWS_PER_LEVEL)]
    for column in x.T:
        levels, counts = column[spread].unique(return_counts=True)
        if len(levels) <= MAX_LEVELS:
            others = (~torch.isin(column, levels[counts >= ROWS_PER_LEVEL])).nonzero()[:, 0]
            others = others[column[others].argsort(stable=True)]
            _, sizes = column[others].unique_consecutive(return_counts=True)
            if len(sizes) <= MAX_LEVELS:
                rare += [evenly(rows, ROWS_PER_LEVEL) for rows in others.split(sizes.tolist())]
            else:  # an amount that is nearly always zero
                rare.append(evenly(others, MAX_LEVELS))
    return torch.cat([spread, evenly(torch.cat(rare), count)]).unique()


def summarise(sample: Posterior, chunks: Iterable[tuple[Points, Tensor]]) -> tuple[Posterior, Tensor]:
    """The posterior given every chunk's points and outputs [1, 1, P], with the kernel and support of ``sample``.

    What the support cannot explain of a row counts as its noise. That variance [N] is returned too.
    """
    kernel, support = sample.kernel, sample.support
    prior = kernel.between(support, support) + (10 * JITTER * kernel.diagonal(support)).diag_embed()
    posterior = sample._replace(factor=torch.linalg.cholesky_ex(prior).L)
    identity = torch.eye(prior.shape[-1], dtype=prior.dtype, device=prior.device)
    precision, pulled, energy, noises = identity, prior.new_zeros(()), prior.new_zeros(()), []
    for points, y in chunks:
        w = posterior.project(points)[0]
        noise = posterior.unexplained(points, w) + kernel.noise
        w, y = w * noise.rsqrt()[..., None, :], y * noise.rsqrt()
        precision, pulled, energy = precision + w @ w.mT, pulled + w @ y[..., None], energy + y.square().sum()
        noises.append(noise[0, 0].detach())
    remainder = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(precision).L, identity, upper=False)
    explained, unexplained = remainder @ pulled, torch.cat(noises)
    scale = (energy - explained.square().sum(dim=-2)).clamp_min(1e-9) / len(unexplained)
    return posterior._replace(whitened=remainder.mT @ explained, scale=scale, remainder=remainder), unexplained


class Summary(NamedTuple):
    posterior: Posterior
    kriging: LocalKriging | None
    rows: Tensor  # [P], in the order of their outputs, of which they are a fair sample
    means: Tensor  # [1, 1, P], of each of those given all other rows, on the expert's own scale
    variances: Tensor

    @classmethod
    def of(cls, views: Views, sample: Posterior, inducing: Tensor, x: Tensor, y: Tensor) -> "Summary":
        """For one expert's ``views``, and its exact posterior on the ``sample`` of the rows ``inducing``."""
        outputs, inputs = views.outputs(y[None]), x[None].split(CHUNK, dim=1)
        posterior, unexplained = summarise(
            sample, zip(map(views.points, inputs), outputs.split(CHUNK, -1), strict=True)
        )
        with torch.no_grad():
            weights = posterior.kernel.weights[0, 0, 0] * views.x_warp.spread[0, 0, 0].isfinite() + 1e-300
            columns = weightiest(weights)
            fitted, searched = torch.empty_like(y), x.new_empty(len(x), len(columns))
            for points, means, own in zip(
                map(views.points, inputs), fitted.split(CHUNK), searched.split(CHUNK), strict=True
            ):
                means.copy_(posterior.mean(points)[0, 0])
                own.copy_(points.x[0, 0][:, columns])
            residuals, rows = outputs[0, 0] - fitted, evenly(y.argsort(stable=True), CHECKED_ROWS)
            others = evenly(rows[~torch.isin(rows, inducing)], KRIGING_ROWS)  # the summary fits its own rows too well
            kriging = fit_local_kriging(columns, weights[columns], searched, residuals, unexplained, others)
            parts = [
                left_out(posterior, kriging, views.points(x[None, part]), residuals[part], part)
                for part in rows.split(CHUNK)
            ]
            errors, variances = (torch.cat(each)[None, None] for each in zip(*parts, strict=True))
        return cls(posterior, kriging, rows, outputs[..., rows] - errors, variances)


def left_out(
    posterior: Posterior, kriging: LocalKriging | None, points: Points, residuals: Tensor, rows: Tensor
) -> tuple[Tensor, Tensor]:
    """The error and variance [P] with which the other rows predict each of ``rows``."""
    w, scale = posterior.project(points)[0], posterior.scale[0, 0]
    noise = (posterior.unexplained(points, w) + posterior.kernel.noise)[0, 0]
    inflation = 1 / (1 - posterior.uncertainty(w)[0, 0] / noise).clamp_min(1e-12)  # 1 / (1 - leverage)
    if kriging is None:
        return residuals * inflation, scale * noise * inflation
    # Without a row, the summary's mean is taken to move as far at its neighbours as at the row itself.
    local = kriging.at(points.x[0, 0], noise, rows)
    errors = residuals - local.shift + local.kept * residuals * (inflation - 1)
    return errors, local.latent + local.noise + scale * (local.kept.square() * noise * (inflation - 1) + local.beyond)
