"""Gaussian-process priors with one set of hyperparameters per task. Everything here is float64."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from np_lightning.distributions import JointNormal

KernelName = Literal["rbf", "matern52", "periodic"]
KERNELS: tuple[KernelName, ...] = ("rbf", "matern52", "periodic")
X_LIMIT = 2.0


@cache
def _unit_kernel(name: KernelName) -> torch.nn.Module:
    """A kernel whose hyperparameters are all 1. Rescaling its inputs is much cheaper than building one a batch."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about gpytorch's own use of torch.jit
        from gpytorch import kernels  # slow to import, and image runs never need it

    kernel = {"rbf": kernels.RBFKernel, "matern52": kernels.MaternKernel, "periodic": kernels.PeriodicKernel}[name]()
    kernel = kernel.double().requires_grad_(False)
    kernel.lengthscale = 1.0
    if name == "periodic":
        kernel.period_length = 1.0
    return kernel


class TaskGPs(NamedTuple):
    """The GPs behind B tasks. Hyperparameters have shape [B, 1, 1]."""

    kernel: KernelName
    lengthscale: Tensor
    signal_std: Tensor
    period: Tensor
    noise_std: Tensor | float

    def select(self, tasks: slice) -> "TaskGPs":
        per_task: dict = {name: part[tasks] for name, part in self._asdict().items() if isinstance(part, Tensor)}
        return self._replace(**per_task)

    def covariance(self, a: Tensor, b: Tensor) -> Tensor:
        """Of the noiseless function, between points [B, P, dx] and [B, Q, dx]: [B, P, Q]."""
        unit = _unit_kernel(self.kernel)
        if self.kernel == "periodic":
            # exp(-2 sin²(π |x - x'| / p) / l²)
            correlation = unit.forward(a / self.period, b / self.period) ** self.lengthscale.pow(-2)
        else:
            correlation = unit.forward(a / self.lengthscale, b / self.lengthscale)
        return self.signal_std.square() * correlation

    def noisy_covariance(self, x: Tensor) -> Tensor:
        return self.covariance(x, x) + self.noise_std**2 * torch.eye(x.shape[1], dtype=x.dtype)

    def cholesky(self, x: Tensor) -> Tensor:
        return torch.linalg.cholesky(self.noisy_covariance(x))

    def latent_marginals(self, xc: Tensor, yc: Tensor, xt: Tensor) -> tuple[Tensor, Tensor]:
        """The noiseless function's posterior mean and std, each [B, M, 1], at a cost linear in M."""
        whitened = torch.linalg.solve_triangular(
            self.cholesky(xc), torch.cat([yc, self.covariance(xc, xt)], -1), upper=False
        )
        y, cross = whitened[..., :1], whitened[..., 1:].mT
        variance = self.signal_std.square() - cross.square().sum(dim=-1, keepdim=True)
        return cross @ y, variance.clamp_min(1e-12).sqrt()

    def sample(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        return sample_from(self.cholesky(x), rng)

    def posterior(self, xc: Tensor, yc: Tensor, xt: Tensor) -> JointNormal:
        return posterior_from(self.cholesky(torch.cat([xc, xt], dim=1).double()), yc.double())


def sample_from(factor: Tensor, rng: np.random.Generator) -> Tensor:
    return factor @ torch.from_numpy(rng.standard_normal((*factor.shape[:2], 1)))


def posterior_from(factor: Tensor, yc: Tensor) -> JointNormal:
    """With [[A, 0], [B, C]] the Cholesky factor over context and targets: mean = B A⁻¹ yc and covariance = C Cᵀ."""
    n = yc.shape[1]
    whitened = torch.linalg.solve_triangular(factor[:, :n, :n], yc, upper=False)
    return JointNormal(factor[:, n:, :n] @ whitened, factor[:, n:, n:])


@dataclass(frozen=True)
class GPPrior:
    """Uniform ranges of the hyperparameters. The defaults produced the paper's numbers."""

    lengthscale: tuple[float, float] = (0.1, 0.6)
    signal_std: tuple[float, float] = (0.1, 1.0)
    period: tuple[float, float] = (0.1, 0.5)
    noise_std: float = 0.02

    def draw(self, kernel: KernelName, num_tasks: int, rng: np.random.Generator) -> TaskGPs:
        lengthscale, signal_std, period = (
            torch.from_numpy(rng.uniform(*bounds, (num_tasks, 1, 1)))
            for bounds in (self.lengthscale, self.signal_std, self.period)
        )
        return TaskGPs(kernel, lengthscale, signal_std, period, self.noise_std)
