"""The kernel, and exact Gaussian-process inference with it. Leading sizes are [B, E] for E experts.

K = a₁ RBF(r) + a₂ Matérn₃⸝₂(r) + a₃ exp(-r) + Φ diag(v) Φᵀ + noise I,  with r² = Σ wᵢ (xᵢ - x′ᵢ)²

The weights w are ARD: one for each input.
Φ holds a constant, a period's Fourier terms, and for each input itself and a few bumps along it. The overall scale is
profiled out: s² = yᵀ K⁻¹ y / N. The log-parameters θ are the SHARED ones, and then d of each kind in PER_INPUT.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from np_lightning.gp.periodic import DRIFTING_HARMONICS, HARMONICS

SHARED = ("rbf", "matern", "exponential", "noise", "constant", *(f"wave{n}" for n in range(HARMONICS)), "drift")
PER_INPUT = ("weight", "line", "bumps")
NOISE = SHARED.index("noise")
BUMPS, BUMP_WIDTH = 6, 0.8
#: The least noise, as a share of a point's own variance. It keeps K regular in float64.
JITTER = 1e-9


class Points(NamedTuple):
    x: Tensor  # [..., P, d], standardised
    features: Tensor  # [..., P, F], which is Φ

    @classmethod
    def of(cls, x: Tensor, fourier_terms: Tensor) -> "Points":
        centres = torch.linspace(-2, 2, BUMPS, device=x.device).to(x.dtype)
        bumps = (-0.5 * ((x[..., None] - centres) / BUMP_WIDTH).square()).clamp_min(-50).exp()
        at_zero = (-0.5 * (centres / BUMP_WIDTH).square()).exp()  # so that a constant input adds nothing
        return cls(x, torch.cat([torch.ones_like(x[..., :1]), fourier_terms, x, (bumps - at_zero).flatten(-2)], dim=-1))


def feature_owners(d: int, device: torch.device) -> Tensor:
    """[F]: the place in θ of each feature's variance."""
    sizes = [0] * (NOISE + 1) + [1] + [2] * HARMONICS + [2 * DRIFTING_HARMONICS] + [0] * d + [1] * d + [BUMPS] * d
    return torch.tensor([place for place, size in enumerate(sizes) for _ in range(size)], device=device)


def shapes(squared: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """RBF, Matérn, exponential, and r. The Matérn's lengthscale is √3, so that it shares exp(-r)."""
    r = squared.sqrt()
    exponential = (-r).exp_()
    return (-0.5 * squared).exp_(), torch.addcmul(exponential, r, exponential), exponential, r


class Kernel(NamedTuple):
    amplitudes: Tensor  # [..., 1, 3]
    noise: Tensor  # [..., 1]
    weights: Tensor  # [..., 1, d]
    variances: Tensor  # [..., 1, F]

    @classmethod
    def of(cls, theta: Tensor) -> "Kernel":
        values, d = theta.exp()[..., None, :], (theta.shape[-1] - len(SHARED)) // len(PER_INPUT)
        weights = values[..., len(SHARED) : len(SHARED) + d]
        return cls(values[..., :NOISE], values[..., NOISE], weights, values[..., feature_owners(d, theta.device)])

    def squared_distances(self, a: Points, b: Points) -> Tensor:
        """As one product, with no [P, Q, d] tensor. The limits keep the root's slope finite, and exp from underflow."""
        u, v = (each.x * self.weights.sqrt() for each in (a, b))
        u2, v2 = (each.square().sum(dim=-1, keepdim=True) for each in (u, v))
        left, right = torch.cat([-2 * u, u2, u2**0], dim=-1), torch.cat([v, v2**0, v2], dim=-1)
        return (left @ right.mT).clamp(1e-12, 900)

    def between(self, a: Points, b: Points, known: tuple[Tensor, ...] | None = None) -> Tensor:
        """Of the noiseless function: [..., P, Q]. ``known`` has their shapes, if those are at hand."""
        total = (a.features * self.variances) @ b.features.mT
        known = known or shapes(self.squared_distances(a, b))
        for amplitude, shape in zip(self.amplitudes.split(1, dim=-1), known, strict=False):
            total.addcmul_(amplitude, shape)
        return total

    def diagonal(self, points: Points) -> Tensor:
        at_zero = torch.cat(shapes(torch.full_like(self.amplitudes[..., :1], 1e-12))[:3], dim=-1)
        return (self.amplitudes * at_zero).sum(dim=-1) + (points.features.square() * self.variances).sum(dim=-1)


class Posterior(NamedTuple):
    """With w = L⁻¹ k(support, x): the mean is wᵀ ``whitened``, and the covariance s² (k - wᵀ w + wᵀ Rᵀ R w)."""

    kernel: Kernel
    support: Points
    seen: Tensor  # [B, 1, N]
    factor: Tensor  # L [..., N, N]
    whitened: Tensor  # [..., N, 1]
    scale: Tensor  # s² [..., 1]
    remainder: Tensor | None = None  # R, where the support stands in for a larger context

    def project(self, points: Points) -> tuple[Tensor, Tensor]:
        """w [..., N, M], and the squared distances that gave it."""
        squared = self.kernel.squared_distances(self.support, points)
        cross = self.kernel.between(self.support, points, shapes(squared)) * self.seen[..., None]
        return torch.linalg.solve_triangular(self.factor, cross, upper=False), squared

    def marginals(self, points: Points, w: Tensor) -> tuple[Tensor, Tensor]:
        """The noiseless function's mean and variance, each [..., M]."""
        return (self.whitened.mT @ w)[..., 0, :], self.scale * (self.unexplained(points, w) + self.uncertainty(w))

    def mean(self, points: Points) -> Tensor:
        """Without the cost of w, for a support with no padding."""
        weights = torch.linalg.solve_triangular(self.factor.mT, self.whitened, upper=True)
        return (self.kernel.between(points, self.support) @ weights)[..., 0]

    def unexplained(self, points: Points, w: Tensor) -> Tensor:
        """k - wᵀ w"""
        prior = self.kernel.diagonal(points)
        return (prior - w.square().sum(dim=-2)).clamp_min(0) + JITTER * prior

    def uncertainty(self, w: Tensor) -> Tensor:
        """wᵀ Rᵀ R w"""
        return torch.zeros_like(w[..., 0, :]) if self.remainder is None else (self.remainder @ w).square().sum(dim=-2)

    def covariance(self, points: Points, w: Tensor, block: int) -> Tensor:
        """Within each run of ``block`` points: [..., M / block, block, block]."""

        def gram(columns: Tensor) -> Tensor:
            rows = columns.mT.unflatten(-2, (-1, block))
            return rows @ rows.mT

        runs = Points(*(part.unflatten(-2, (-1, block)) for part in points))
        kernel = Kernel(*(part.unsqueeze(2) for part in self.kernel))
        covariance = kernel.between(runs, runs) - gram(w) + (JITTER * kernel.diagonal(runs)).diag_embed()
        covariance = covariance if self.remainder is None else covariance + gram(self.remainder @ w)
        return self.scale[..., None, None] * covariance


class Fit:
    """One factorisation, of standardised outputs y [B, E, N] that are zero where not ``seen`` [B, 1, N]."""

    def __init__(self, theta: Tensor, points: Points, y: Tensor, seen: Tensor, weights: Tensor | int = 1) -> None:
        kernel, self.theta, self.y, self.count = Kernel.of(theta), theta, y, seen.sum(dim=-1, keepdim=True)
        self.shapes = shapes(kernel.squared_distances(points, points))
        covariance = kernel.between(points, points, self.shapes)
        if not seen.all():  # padding gets the identity's rows
            covariance.mul_(seen[..., None] & seen[..., None, :])
        noise = kernel.noise / weights + JITTER * kernel.diagonal(points)
        covariance.diagonal(dim1=-2, dim2=-1).add_(noise.where(seen, 1))
        factor = torch.linalg.cholesky_ex(covariance).L
        whitened = torch.linalg.solve_triangular(factor, y[..., None], upper=False)
        scale = (whitened.square().sum(dim=-2) + 1e-9) / self.count
        self.posterior = Posterior(kernel, points, seen, factor, whitened, scale)

    def weighted(self, weights: Tensor) -> Posterior:
        """The posterior if each row stands for ``weights`` [B, 1, N] rows. The kernel and its scale stay."""
        if (weights <= 1).all():
            return self.posterior
        _, points, seen, *_, scale, _ = self.posterior
        return Fit(self.theta, points, self.y, seen, weights.clamp_min(1)).posterior._replace(scale=scale)

    def evidence(self) -> Tensor:
        """The log marginal likelihood: [B, E]."""
        log_determinant = self.posterior.factor.diagonal(dim1=-2, dim2=-1).log().sum(dim=-1)
        return -log_determinant - (0.5 * self.count * (1 + (2 * math.pi * self.posterior.scale).log()))[..., 0]

    @torch.no_grad()
    def leave_one_out(self) -> tuple[Tensor, Tensor]:
        """The mean and variance of each y given the others, each [B, E, N]."""
        inverse = torch.cholesky_inverse(self.posterior.factor)
        precision = inverse.diagonal(dim1=-2, dim2=-1)
        return self.y - (inverse @ self.y[..., None])[..., 0] / precision, self.posterior.scale / precision

    @torch.no_grad()
    def balance(self) -> tuple[Tensor, Tensor]:
        """For each θ, fit = αᵀ (∂K/∂θ) α / s² and dof = tr(K⁻¹ ∂K/∂θ), with α = K⁻¹ y. The evidence peaks where
        they are equal."""
        kernel, (x, features), seen, factor, _, scale, _ = self.posterior
        inverse = torch.cholesky_inverse(factor).mT  # which is the contiguous way round
        inverse.diagonal(dim1=-2, dim2=-1).mul_(seen)
        alpha = inverse @ self.y[..., None] / scale[..., None].sqrt()
        *shapes, r = self.shapes
        rbf, matern, exponential = kernel.amplitudes.split(1, dim=-1)
        slope = (exponential / r).add_(matern).mul_(shapes[2]).addcmul_(rbf, shapes[0])  # -2 ∂K/∂r²
        x1 = torch.cat([x, torch.ones_like(alpha)], dim=-1)

        def along_inputs(product: Tensor) -> Tensor:
            """From G [x, 1], for G = slope ∘ M: Σᵢⱼ Mᵢⱼ ∂Kᵢⱼ/∂log w = w (xᵀ G x - Σᵢ xᵢ² (G 1)ᵢ)."""
            return kernel.weights[..., 0, :] * (x * (product[..., :-1] - x * product[..., -1:])).sum(dim=-2)

        fit_of = (
            torch.stack([(alpha * (shape @ alpha)).sum(dim=(-2, -1)) for shape in shapes], dim=-1),
            alpha.square().sum(dim=-2),
            along_inputs(alpha * (slope @ (alpha * x1))),
            (alpha.mT @ features)[..., 0, :].square(),
        )
        dof_of = (
            torch.cat([inverse.flatten(-2)[..., None, :] @ shape.flatten(-2)[..., None] for shape in shapes], -1)[
                ..., 0, :
            ],
            inverse.diagonal(dim1=-2, dim2=-1).sum(dim=-1, keepdim=True),
            along_inputs(slope.mul_(inverse) @ x1),
            (features * (inverse @ features)).sum(dim=-2),
        )
        d, results = x.shape[-1], []
        for of_shapes, of_noise, of_weights, of_features in (fit_of, dof_of):
            total = torch.zeros_like(self.theta).index_add_(-1, feature_owners(d, x.device), of_features)
            total[..., : NOISE + 1] = torch.cat([of_shapes, of_noise], dim=-1)
            total *= self.theta.exp()
            total[..., len(SHARED) : len(SHARED) + d] = of_weights
            results.append(total.clamp_min(0))
        return results[0], results[1]
