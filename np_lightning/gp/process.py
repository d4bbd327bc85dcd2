"""A Gaussian process that all tasks share, and the heavy-tailed mixture that it predicts.

For each of Y outputs by itself:

    y(x) = trend(x) + offset(x) + s [level + line(x) + amplitude(x) f(x, move(x)) + factors(x) · z + noise(x)]

The functions of x that are learned are the ``Terms``. Each task draws its scale s, a level, a line, f and z.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.errors import UsageError

MOVES, FEATURES = 3, 6
#: The least variance of the noise, in units of the outputs' spread within a task. It keeps a noiseless table regular.
NOISE_FLOOR = 1e-6


def count_terms(num_factors: int) -> int:
    return 3 + MOVES + num_factors


class Terms(NamedTuple):
    """What has been learned of each input, [Y, ..., size]."""

    x: Tensor
    offset: Tensor
    log_noise: Tensor
    log_amplitude: Tensor
    move: Tensor  # in further coordinates, which takes an odd station away from its neighbours
    factors: Tensor

    @classmethod
    def of(cls, packed: Tensor, dim_x: int) -> "Terms":
        return cls(*packed.split([dim_x, 1, 1, 1, MOVES, packed.shape[-1] - dim_x - count_terms(0)], dim=-1))


class Located(NamedTuple):
    """Points [B, N]: the packed terms [Y, U, size] of the distinct ones, and which of those each point is."""

    packed: Tensor
    which: Tensor

    def each(self) -> Tensor:
        """[Y, B, N, size]"""
        return self.packed.index_select(1, self.which.flatten()).unflatten(1, self.which.shape)


class Reading(NamedTuple):
    context: Located
    seen: Tensor  # [Y, B, N]
    cholesky: Tensor  # [Y, B, N, N]
    whitened: Tensor  # [Y, B, N, 1]
    log_scale: Tensor  # [Y, B, 1]
    size: Tensor  # [Y, B, 1]
    level: Tensor  # [Y, B, 1]


class Answer(NamedTuple):
    """The Gaussian at each target, [Y, B, M], before the task's scale."""

    targets: Located
    mean: Tensor
    variance: Tensor
    noise: Tensor
    explained: Tensor  # [Y, B, N, M]


class Process(nn.Module):
    """It takes float64, with the outputs in units of their spread within a task."""

    def __init__(self, dim_x: int, dim_y: int, num_components: int) -> None:
        super().__init__()

        def each_output(start: Tensor) -> nn.Parameter:
            return nn.Parameter(start.expand(dim_y, *start.shape).clone())

        self.dim_x = dim_x
        self.trend = each_output(torch.zeros(dim_x + 1))
        # Of f's Matérn 3/2, exponential and RBF terms.
        self.log_lengthscales = each_output(torch.tensor([[0.0], [0.5], [1.3]]).repeat(1, dim_x) + math.log(dim_x) / 2)
        # Of those three, the level, the line, the factors and the noise.
        self.log_stds = each_output(torch.tensor([-1.0, -1.5, -1.0, 0.5, -1.5, -1.0, -2.0]))
        self.log_prior_count = each_output(torch.ones(1, 1))  # the points that the prior on the scale is worth
        head = torch.zeros(3, num_components, FEATURES)  # each component's shift, log-width and logit
        head[1, :, 0] = torch.linspace(-0.6, 1.8, num_components)
        head[2, :, 0] = -4 * torch.linspace(0, 1, num_components).square()
        self.head = each_output(head)

    def expect_levels(self, std: Tensor) -> None:
        """Start from tasks whose levels differ by this much, [Y]."""
        self.log_stds[:, 3] = std.log()

    def read(self, context: Located, y: Tensor, seen: Tensor) -> Reading:
        """``y`` and ``seen`` are [Y, B, N]. A point that is not seen gets a row and a column of the identity."""
        terms = Terms.of(context.each(), self.dim_x)
        residual = (y - self._mean(terms)).where(seen, 0)
        matrix = self._between(context, context).where(seen[..., None] & seen[..., None, :], 0)
        matrix.diagonal(dim1=-2, dim2=-1).add_(self._noise(terms).where(seen, 1))
        cholesky, failures = torch.linalg.cholesky_ex(matrix)
        if failures.any():
            raise UsageError("Some inputs lie too far outside the model's table to work with. Check their units.")
        whitened = torch.linalg.solve_triangular(cholesky, residual[..., None], upper=False)

        # As in a Student-t process: s² = (ν + r' K⁻¹ r) / (ν + n).
        count, prior_count = seen.sum(dim=-1, keepdim=True).double(), _like(self.log_prior_count, y).exp()
        log_scale = ((prior_count + whitened.square().sum(dim=-2)) / (prior_count + count)).log() / 2
        level = residual.sum(dim=-1, keepdim=True) / count.clamp_min(1)
        return Reading(context, seen, cholesky, whitened, log_scale, count, level)

    def answer(self, reading: Reading, targets: Located) -> Answer:
        terms = Terms.of(targets.each(), self.dim_x)
        cross = self._between(reading.context, targets).where(reading.seen[..., None], 0)
        explained = torch.linalg.solve_triangular(reading.cholesky, cross, upper=False)
        mean, noise = self._mean(terms) + (reading.whitened * explained).sum(dim=-2), self._noise(terms)
        unexplained = (self._prior_variance(terms) - explained.square().sum(dim=-2)).clamp_min(0)
        return Answer(targets, mean, unexplained + noise, noise, explained)

    def mixture(self, reading: Reading, answer: Answer, spread: Tensor) -> Tensor:
        """The means, stds and log-weights [3, K, Y, B, M] of K Gaussians. ``spread`` is [Y].

        Their shape is learned: tails are heavier after few points, and errors may grow with the level or lean one way.
        """
        log_std, unit = answer.variance.log() / 2, spread[:, None, None]
        features = [(1 + reading.size).rsqrt(), reading.log_scale, log_std, unit * reading.level, unit * answer.mean]
        bounded = F.pad((torch.stack(torch.broadcast_tensors(*features), dim=-1) / 3).tanh(), (1, 0), value=1)
        shift, log_width, logits = torch.einsum("ybmf,ypkf->pkybm", bounded, _like(self.head, log_std))
        std = (log_std + reading.log_scale).exp()
        return torch.stack([answer.mean + std * shift, std * log_width.exp(), logits.log_softmax(dim=0)])

    def correlation(self, answer: Answer, block: int, noise: bool) -> Tensor:
        """[B, Y, M / block, block, block]: the covariance over the product of the stds, which include the noise."""
        blocks = answer.targets._replace(which=answer.targets.which.reshape(-1, block)).each()
        explained = answer.explained.unflatten(-1, (-1, block)).transpose(-3, -2)
        covariance = self._kernel(blocks, blocks).unflatten(1, explained.shape[1:3]) - explained.mT @ explained
        if noise:
            covariance = covariance + torch.diag_embed(answer.noise.unflatten(-1, (-1, block)))
        inverse_std = answer.variance.rsqrt().unflatten(-1, (-1, block))
        return (covariance * inverse_std[..., None] * inverse_std[..., None, :]).transpose(0, 1)

    def _between(self, a: Located, b: Located) -> Tensor:
        """[Y, B, N, M]. Where inputs recur, it is cheaper to look each pair up in a table of the distinct ones."""
        rows, columns = a.packed.shape[1], b.packed.shape[1]
        if rows * columns > a.which.numel() * b.which.shape[1]:
            return self._kernel(a.each(), b.each())
        table = self._kernel(a.packed[:, None], b.packed[:, None]).flatten(1)
        pairs = a.which[:, :, None] * columns + b.which[:, None, :]
        return table.gather(1, pairs.flatten().expand(len(table), -1)).unflatten(1, pairs.shape)

    def _kernel(self, packed_a: Tensor, packed_b: Tensor) -> Tensor:
        """[Y, B, N, size] and [Y, B, M, size] -> [Y, B, N, M], without the noise."""
        a, b = Terms.of(packed_a, self.dim_x), Terms.of(packed_b, self.dim_x)
        lengthscales = _like(self.log_lengthscales, a.x).exp().transpose(0, 1)[:, :, None, None]  # [3, Y, 1, 1, d]
        first, second = (torch.cat([e.x / lengthscales, e.move.expand(3, *e.move.shape)], dim=-1) for e in (a, b))
        r, r_exponential, r_rbf = map(_distances, first, second)
        matern, exponential, rbf, level, line, factors, _ = self._variances(a.x)[..., None]
        local = matern * (1 + r) * (-r).exp() + exponential * (-r_exponential).exp() + rbf * (-r_rbf.square()).exp()
        left = torch.cat([level.expand_as(a.offset), line * a.x, factors * a.factors], dim=-1)
        right = torch.cat([torch.ones_like(b.offset), b.x, b.factors], dim=-1)
        return a.log_amplitude.exp() * local * b.log_amplitude.exp().mT + left @ right.mT

    def _prior_variance(self, terms: Terms) -> Tensor:
        """The kernel's diagonal, [Y, B, N]."""
        matern, exponential, rbf, level, line, factors, _ = self._variances(terms.x)
        local = (matern + exponential + rbf) * (2 * terms.log_amplitude[..., 0]).exp()
        return local + level + line * terms.x.square().sum(dim=-1) + factors * terms.factors.square().sum(dim=-1)

    def _mean(self, terms: Terms) -> Tensor:
        trend = _like(self.trend, terms.x)[:, None, None]
        return trend[..., 0] + (trend[..., 1:] * terms.x).sum(dim=-1) + terms.offset[..., 0]

    def _noise(self, terms: Terms) -> Tensor:
        """Its variance, [Y, B, N]."""
        return self._variances(terms.x)[-1] * (2 * terms.log_noise[..., 0]).exp() + NOISE_FLOOR

    def _variances(self, like: Tensor) -> Tensor:
        """[7, Y, 1, 1]"""
        return (2 * _like(self.log_stds, like)).exp().T[..., None, None]


def _distances(a: Tensor, b: Tensor) -> Tensor:
    """By |a|² + |b|² - 2 a·b, as one product. It stays above zero, where a square root has no gradient."""
    of_a, of_b = (each.square().sum(dim=-1, keepdim=True) for each in (a, b))
    left, right = [-2 * a, of_a, torch.ones_like(of_a)], [b, torch.ones_like(of_b), of_b]
    return (torch.cat(left, dim=-1) @ torch.cat(right, dim=-1).mT).clamp_min(1e-14).sqrt()


def _like(weight: Tensor, points: Tensor) -> Tensor:
    return weight.to(points.device).double()
