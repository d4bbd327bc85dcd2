"""From a context to a prediction, for tasks of one standardised output."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from np_lightning.batch import seen_limits
from np_lightning.kernel.algebra import Posterior
from np_lightning.kernel.cycles import find_cycle
from np_lightning.kernel.experts import BENDS_X, BENDS_Y, HAS_CYCLE, Answer, Views, mixed, posterior_of_expert
from np_lightning.kernel.head import ResidualHead
from np_lightning.kernel.inducing import spread_sample, summarise
from np_lightning.kernel.refinement import Gate, Refinement
from np_lightning.kernel.warps import Warp

#: The nats that bending an input must gain. An output's bend is judged by its expert's evidence.
LEAST_GAIN_OF_A_BEND = 2.0
#: The learned parts take any larger context for one of this size, which is the largest in training.
LARGEST_COUNT = 128
CHUNK = 2048


class Reading(NamedTuple):
    """What is kept of B tasks' contexts."""

    views: Views
    posterior: Posterior
    shares: Tensor  # [B, E]
    evidence: Tensor  # [B, E], per point
    facts: Tensor  # [B, 5], for the head
    y_limits: Tensor  # [B, 2]
    left_out_means: Tensor  # [B, N]
    values: Tensor  # [B, N, ·], for the head


class KernelLayer(nn.Module):
    def __init__(self, width: int, rounds: int, num_components: int, max_exact: int) -> None:
        super().__init__()
        self.max_exact = max_exact
        self.refinement, self.gate = Refinement(width, rounds), Gate(width, len(BENDS_X))
        self.head = ResidualHead(width, num_components)

    def read(self, x: Tensor, y: Tensor, seen: Tensor) -> Reading:
        """x [B, N, d], and y and ``seen`` [B, N]. Above ``max_exact`` points it takes one task, with no padding."""
        all_x, all_y, is_large = x, y, x.shape[1] > self.max_exact
        with torch.no_grad():
            y_warp = Warp.straight_and_bent(y[..., None], seen, 0).select(BENDS_Y)
            cycle = find_cycle(x, y, seen, 2 ** math.ceil(math.log2(max(x.shape[1], self.max_exact))))
            y_limits = torch.cat(seen_limits(y[..., None], seen[..., None]), dim=-1)[:, 0]
            if is_large:
                sample = spread_sample(x[0], y[0], self.max_exact)
                x, y, seen = x[:, sample], y[:, sample], seen[:, sample]
            x_warp = Warp.straight_and_bent(x, seen, LEAST_GAIN_OF_A_BEND).select(BENDS_X)
        views = Views(x_warp, y_warp, cycle, x.new_tensor(HAS_CYCLE))
        varying, count = x_warp.spread[:, 0, 0].isfinite(), seen.sum(dim=1, keepdim=True).to(x.dtype)
        dimensions = varying.sum(dim=1, keepdim=True).clamp_min(1).to(x.dtype)
        sizes = torch.cat(
            [(count.clamp(max=LARGEST_COUNT) / 30).log(), (dimensions / 3).log(), cycle.strength.asinh()], dim=-1
        )

        fit = self.refinement(views.points(x), views.outputs(y) * seen[:, None], seen[:, None], varying, sizes)
        evidence = fit.evidence() + (y_warp.log_slope(y[:, None, :, None])[..., 0] * seen[:, None]).sum(dim=-1)
        means, variances = views.unbent(*fit.leave_one_out())
        left_out = (student_log_density(y[:, None], means, variances) * seen[:, None]).sum(dim=-1)
        shares, posterior = self.gate(evidence.detach(), left_out, sizes), fit.posterior

        if is_large:
            best = int(shares.argmax())
            views, shares = views.of_expert(best), shares[:, [best]] ** 0  # DDP wants a gradient for the gate
            parts = zip(all_x.split(CHUNK, dim=1), all_y.split(CHUNK, dim=1), strict=True)
            chunks = ((views.points(inputs), views.outputs(outputs)) for inputs, outputs in parts)
            posterior, *own = summarise(posterior_of_expert(posterior, best), views.outputs(y), chunks)
            means, variances = views.unbent(*own)

        mean, variance = mixed(shares.detach(), means, variances)
        z, bend = ((y - mean) * variance.rsqrt()).asinh(), views.y_warp.spread.nan_to_num(posinf=0)[..., 0, 0]
        described = torch.stack([z, z.square(), variance.log() / 6, mean.asinh()], dim=-1) * seen[..., None]
        skew = (shares.detach() * bend * views.y_warp.offset.sign()[..., 0, 0]).sum(dim=1, keepdim=True)
        usual_error = (variance.log() * seen).sum(dim=1, keepdim=True) / count
        facts = torch.cat([sizes, skew.asinh(), usual_error / 6], dim=-1)
        values = self.head.values(self._for_network(described))
        return Reading(views, posterior, shares, evidence / count, facts, y_limits, mean, values)

    def answer(self, reading: Reading, x: Tensor) -> tuple[Answer, list[Tensor]]:
        """The experts' answer at x [B, M, d], and the head's means, stds and logits, each [K, B, M]."""
        answer = Answer(reading.views, reading.posterior, reading.shares, x)
        mean, std = answer.mean, answer.variance.sqrt()
        above, below = (((mean - limit[:, None]) / std).asinh() / 2 for limit in reading.y_limits.T)
        own = [std.log() / 3, mean.asinh(), above, below, answer.noise_share.sqrt(), answer.agreement]
        targets = torch.cat([torch.stack(own, dim=-1), reading.facts[:, None].expand(-1, x.shape[1], -1)], dim=-1)
        gaps = mean[..., None] - reading.left_out_means[:, None]
        given = [reading.posterior.seen[:, 0], answer.squared_distances, gaps, targets]
        # In training the kernel answers for its own prediction alone. A search follows the whole slope in x.
        given = [part if x.requires_grad else part.detach() for part in given]
        outputs = self.head(reading.values, *map(self._for_network, given))
        shift, scale, logits = (part.to(x.device).to(x.dtype) for part in outputs)
        return answer, [mean + std * shift, std * scale, logits]

    def _for_network(self, values: Tensor) -> Tensor:
        return values.clamp(max=1e30).to(self.head.log_stds.dtype).to(self.head.log_stds.device)


def student_log_density(value: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """With 5 degrees of freedom and that variance, less a constant."""
    return -3 * ((value - mean).square() / (3 * variance)).log1p() - 0.5 * variance.log()
