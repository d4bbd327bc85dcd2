"""From a context to a prediction, for tasks of one standardised output."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from np_lightning.batch import seen_limits
from np_lightning.gp.algebra import Points, Posterior
from np_lightning.gp.experts import IS_PERIODIC, WARPS_X, WARPS_Y, Answer, Views, mixed, posterior_of_expert
from np_lightning.gp.head import MAX_COUNT, ResidualHead
from np_lightning.gp.heteroscedastic import NoiseModel, fit_noise_model
from np_lightning.gp.hyperparameters import Gate, HyperparameterOptimiser
from np_lightning.gp.inducing import CHUNK, Summary, by_input, evenly, inducing_rows
from np_lightning.gp.local_kriging import LocalKriging
from np_lightning.gp.periodic import find_periodicity
from np_lightning.gp.warps import Warp

#: The nats that warping an input must gain. An output's warp is judged by its expert's evidence.
MIN_GAIN_OF_A_WARP = 2.0
#: Beyond the inputs' range no error has checked the kernel, and real series stray further than the prior's. So small
#: errors at the edge soon cease to narrow the std, and it grows by the share of the range that is passed, to a limit.
CALM_ENDS_WITHIN, MAX_WIDENING = 0.02, 0.25


class Choice(NamedTuple):
    """The experts, fitted exactly to N rows of B tasks."""

    views: Views
    posterior: Posterior
    shares: Tensor  # [B, E]
    evidence: Tensor  # [B, E], per point
    sizes: Tensor  # [B, 3], which describe each task to the learned parts
    means: Tensor  # [B, E, N], of each row given the others
    variances: Tensor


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
    noise_model: NoiseModel | None = None  # absent from the oldest pickles, which answer as they did
    kriging: LocalKriging | None = None
    calibration_rows: Points | None = None  # the N rows that the head attends to, where they are not the support


class KernelLayer(nn.Module):
    """It takes x [B, N, d], y [B, N], and ``weights`` [B, N] that are zero for padding. Above ``max_exact`` rows that
    is one task, with no padding, and its rows weigh alike."""

    aperiodic_inputs: tuple[int, ...] = ()

    def __init__(self, width: int, rounds: int, num_components: int, max_exact: int) -> None:
        super().__init__()
        self.max_exact = max_exact
        self.refinement, self.gate = HyperparameterOptimiser(width, rounds), Gate(width, len(WARPS_X))
        self.head = ResidualHead(width, num_components)

    def read(self, x: Tensor, y: Tensor, weights: Tensor) -> Reading:
        seen = weights > 0
        y_limits = torch.cat(seen_limits(y[..., None], seen[..., None]), dim=-1)[:, 0]
        if x.shape[1] <= self.max_exact:
            choice = self._choose(x, y, weights, slice(None))
            return self._calibrated(choice, choice.posterior.support, y, seen, y_limits)

        order = by_input(x[0], y[0])
        x, y = x[:, order], y[:, order]
        inducing = inducing_rows(x[0], y[0], self.max_exact)
        choice = self._choose(x, y, torch.ones_like(y), inducing)
        best = int(choice.shares.argmax())
        views, shares = choice.views.of_expert(best), choice.shares[:, [best]] ** 0  # DDP wants a gradient for the gate
        sample = posterior_of_expert(choice.posterior, best)
        posterior, kriging, rows, *own = Summary.of(views, sample, inducing, x[0], y[0])
        points, y, seen = views.points(x[:, rows]), y[:, rows], seen[:, rows]
        views = views.unbiased(y, seen, *own)
        choice = Choice(views, posterior, shares, choice.evidence, choice.sizes, *views.unwarped(*own))
        reading = self._calibrated(choice, points, y, seen, y_limits)
        few = evenly(torch.arange(len(rows), device=x.device), self.max_exact)
        return reading._replace(
            left_out_means=reading.left_out_means[:, few],
            values=reading.values[:, few],
            kriging=kriging,
            calibration_rows=Points(*(part[:, :, few] for part in points)),
        )

    @torch.no_grad()
    def from_the_others(self, x: Tensor, y: Tensor, rows: Tensor) -> Tensor:
        """For one task with no padding: each expert's mean [E, P] at ``rows`` [P], given other rows."""
        sample = order = by_input(x[0], y[0])
        if len(order) > self.max_exact:
            sample = order[inducing_rows(x[0, order], y[0, order], self.max_exact)]
        choice = self._choose(x, y, torch.ones_like(y), sample)
        means = y.new_empty(len(WARPS_X), len(order))
        for part in rows.split(CHUNK):
            means[:, part] = Answer(choice.views, choice.posterior, choice.shares, x[:, part]).means[0]
        means[:, sample] = choice.means[0]
        return means[:, rows]

    def _choose(self, x: Tensor, y: Tensor, weights: Tensor, sample: Tensor | slice) -> Choice:
        """The output's warp and the periodicity come from all rows, and the rest from the ``sample``."""
        seen = weights > 0
        with torch.no_grad():
            y_warp = Warp.plain_and_warped(y[..., None], seen, 0).select(WARPS_Y)
            periodicity = find_periodicity(
                x, y, seen, 2 ** math.ceil(math.log2(max(x.shape[1], self.max_exact))), self.aperiodic_inputs
            )
            x, y, seen = x[:, sample], y[:, sample], seen[:, sample]
            x_warp = Warp.plain_and_warped(x, seen, MIN_GAIN_OF_A_WARP).select(WARPS_X)
        views, weights = Views(x_warp, y_warp, periodicity, x.new_tensor(IS_PERIODIC)), weights[:, sample]
        choice = self._fitted(views, x, y, weights)
        # Nothing is learned from a gentler warp, so training spares its fits.
        return choice if self.training else self._with_gentler_warps(choice, x, y, weights)

    def _with_gentler_warps(self, choice: Choice, x: Tensor, y: Tensor, weights: Tensor) -> Choice:
        """By themselves, inputs ask for a warp that stretches any tight cluster at their edge, such as near-blanks.
        Only the outputs tell whether anything happens in it, so a sharp warp gives way while the evidence rises."""

        def refitted(tasks: Tensor) -> Choice:
            x_warp = choice.views.x_warp.gentler(x, weights > 0, tasks)
            return self._fitted(choice.views._replace(x_warp=x_warp), x, y, weights)

        def evidence(each: Choice) -> Tensor:
            return each.evidence[:, [expert for expert, is_warped in enumerate(WARPS_X) if is_warped]].amax(dim=1)

        gains = torch.ones_like(y[:, 0], dtype=torch.bool)
        while (tried := gains & choice.views.x_warp.is_sharp.flatten(1).any(dim=1)).any():
            trial = refitted(tried)
            gains = tried & (evidence(trial) > evidence(choice))
            if gains.any():
                choice = trial if gains.equal(tried) else refitted(gains)
        return choice

    def _fitted(self, views: Views, x: Tensor, y: Tensor, weights: Tensor) -> Choice:
        x_warp, y_warp, periodicity, seen = views.x_warp, views.y_warp, views.periodicity, weights > 0
        varying, count = x_warp.spread[:, 0, 0].isfinite(), seen.sum(dim=1, keepdim=True).to(x.dtype)
        dimensions = varying.sum(dim=1, keepdim=True).clamp_min(1).to(x.dtype)
        sizes = torch.cat(
            [(count.clamp(max=MAX_COUNT) / 30).log(), (dimensions / 3).log(), periodicity.strength.asinh()], dim=-1
        )

        fit = self.refinement(views.points(x), views.outputs(y) * seen[:, None], seen[:, None], varying, sizes)
        evidence = fit.evidence() + (y_warp.log_slope(y[:, None, :, None])[..., 0] * seen[:, None]).sum(dim=-1)
        own = fit.leave_one_out()
        views = views.unbiased(y, seen, *own)
        means, variances = views.unwarped(*own)
        left_out = (student_log_density(y[:, None], means, variances) * seen[:, None]).sum(dim=-1)
        shares = self.gate(evidence.detach(), left_out, sizes)
        return Choice(views, fit.weighted(weights[:, None]), shares, evidence / count, sizes, means, variances)

    def _calibrated(self, choice: Choice, points: Points, y: Tensor, seen: Tensor, y_limits: Tensor) -> Reading:
        """With what the leave-one-out errors at ``points`` say of the errors to come."""
        views, shares = choice.views, choice.shares.detach()
        mean, variance = mixed(shares, choice.means, choice.variances)
        noise_model, factor = fit_noise_model(_covariates(points, mean), (y - mean) * variance.rsqrt(), seen)
        variance = variance * factor.square()

        z, warping = ((y - mean) * variance.rsqrt()).asinh(), views.y_warp.spread.nan_to_num(posinf=0)[..., 0, 0]
        described = torch.stack([z, z.square(), variance.log() / 6, mean.asinh()], dim=-1) * seen[..., None]
        skew = (shares * warping * views.y_warp.offset.sign()[..., 0, 0]).sum(dim=1, keepdim=True)
        usual_error = (variance.log() * seen).sum(dim=1, keepdim=True) / seen.sum(dim=1, keepdim=True)
        facts = torch.cat([choice.sizes, skew.asinh(), usual_error / 6], dim=-1)
        values = self.head.values(self._for_network(described))
        return Reading(
            views, choice.posterior, choice.shares, choice.evidence, facts, y_limits, mean, values, noise_model
        )

    def answer(self, reading: Reading, x: Tensor, cautious: bool) -> tuple[Answer, list[Tensor]]:
        """The experts' answer at x [B, M, d], and the head's means, stds and logits, each [K, B, M].

        ``cautious`` widens the stds beyond the inputs' range.
        """
        answer = Answer(reading.views, reading.posterior, reading.shares, x, reading.kriging)
        mean, std = answer.mean, answer.variance.sqrt()
        beyond = torch.zeros_like(mean)
        if reading.noise_model is not None:
            if cautious:
                beyond = reading.noise_model.beyond(answer.points.x[:, -1])
            factor = reading.noise_model.factor(_covariates(answer.points, mean))
            std = std * factor.lerp(factor.clamp_min(1), (beyond / CALM_ENDS_WITHIN).clamp(max=1))
        seen, squared = reading.posterior.seen[:, 0], answer.squared_distances
        if reading.calibration_rows is not None:
            seen = torch.ones_like(reading.left_out_means)
            squared = reading.posterior.kernel.squared_distances(answer.points, reading.calibration_rows)[:, 0]

        above, below = (((mean - limit[:, None]) / std).asinh() / 2 for limit in reading.y_limits.T)
        own = [std.log() / 3, mean.asinh(), above, below, answer.noise_share.sqrt(), answer.agreement]
        targets = torch.cat([torch.stack(own, dim=-1), reading.facts[:, None].expand(-1, x.shape[1], -1)], dim=-1)
        given = [seen, squared, mean[..., None] - reading.left_out_means[:, None], targets]
        # In training the kernel answers for its own prediction alone. A search follows the whole slope in x.
        noise_share, *given = (part if x.requires_grad else part.detach() for part in [answer.noise_share, *given])
        outputs = self.head(reading.values, *map(self._for_network, given))
        shift, scale, logits = (part.to(x.device).to(x.dtype) for part in outputs)
        if reading.noise_model is not None:
            shift = _tethered(shift, logits, noise_share)
        usual_variance = (6 * reading.facts[:, -1:]).exp()
        widening = beyond.clamp(max=MAX_WIDENING) * (1 - usual_variance / std.square()).clamp_min(0)
        return answer, [mean + std * shift, std * scale * (1 + widening), logits]

    def _for_network(self, values: Tensor) -> Tensor:
        return values.clamp(max=1e30).to(self.head.log_stds.dtype).to(self.head.log_stds.device)


def _tethered(shifts: Tensor, logits: Tensor, noise_share: Tensor) -> Tensor:
    """By likelihood, the head would move the mean of skewed noise towards its mode. So it may move the mean only as
    far as the doubt is about the function, and not at all where half the variance is noise."""
    mean, slack = (logits.softmax(dim=0) * shifts).sum(dim=0), (1 - 2 * noise_share).clamp_min(0)
    return shifts - mean + slack * mean.tanh()


def _covariates(points: Points, mean: Tensor) -> Tensor:
    """What the errors' size may follow: the last expert's inputs, and the mean [B, P]."""
    return torch.cat([points.x[:, -1], mean.asinh()[..., None]], dim=-1)


def student_log_density(value: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """With 5 degrees of freedom and that variance, less a constant."""
    return -3 * ((value - mean).square() / (3 * variance)).log1p() - 0.5 * variance.log()
