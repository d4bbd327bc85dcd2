"""What a table's model has to beat: the mean curve, plus a GP whose hyperparameters all tasks share."""

import numpy as np
import torch
from torch import Tensor

from np_lightning.batch import Batch, full_mask, zero_padding
from np_lightning.distributions import IndependentNormal, JointNormal, isolate_padding

MEAN_CURVE_CENTRES, FITTING_STEPS = 30, 25
#: Tasks times points squared in the likelihood that is maximised.
FITTING_BUDGET = 400_000


class PooledBaseline:
    """The mean is a ridge regression on Gaussian bumps. The residuals of each output follow a GP with an offset,
    a slope, a Matérn 3/2 term and noise, fitted by maximum likelihood on standardised training tasks."""

    def __init__(self, parts: list[tuple[Tensor, Tensor, Tensor, Tensor]]) -> None:
        tasks = [(torch.cat([xc, xt]), torch.cat([yc, yt])) * 2 for xc, yc, xt, yt in parts]
        whole = [Batch.pad(tasks[start : start + 32]) for start in range(0, len(tasks), 32)]
        x, y = (torch.cat([task[part] for task in tasks]).double() for part in (0, 1))
        distinct = x.unique(dim=0)
        self.centres = distinct[np.unique(np.linspace(0, len(distinct) - 1, MEAN_CURVE_CENTRES).astype(int))]
        self.bandwidth = 1.5 * 4 / len(self.centres) ** (1 / x.shape[1])
        self.weights = torch.zeros(self._features(x[:1]).shape[1], y.shape[1]).double()
        # For each output: the stds of offset, slope, Matérn term and noise, and a lengthscale for each input.
        self.log_parameters = torch.tensor([-0.5, -2.0, -1.0, -2.0] + [0.0] * x.shape[1]).double().repeat(y.shape[1], 1)

        longest = max(len(task[0]) for task in tasks)
        sample = Batch.pad(tasks[: max(8, FITTING_BUDGET // longest**2)])
        for _ in range(2):
            self._fit_mean(whole)
            self._fit(sample.xc.double(), sample.yc.double(), full_mask(sample.xc, sample.context_mask))

    def predict(self, batch: Batch) -> IndependentNormal:
        xc, xt, real = batch.xc.double(), batch.xt.double(), full_mask(batch.xc, batch.context_mask)
        residuals = zero_padding(batch.yc - self._mean(xc), real)
        means, variances = [], []
        for output, parameters in enumerate(self._parameters()):
            cross = zero_padding(_covariance(parameters, xc, xt), real)
            whitened = torch.linalg.solve_triangular(
                _factor(parameters, xc, real), torch.cat([residuals[..., output, None], cross], -1), upper=False
            )
            means.append((whitened[..., :1] * whitened[..., 1:]).sum(dim=1))
            prior = _covariance(parameters, xt[..., None, :], xt[..., None, :])[..., 0, 0] + parameters[3] ** 2
            variances.append(prior - whitened[..., 1:].square().sum(dim=1))
        return IndependentNormal(
            self._mean(xt) + torch.stack(means, -1), torch.stack(variances, -1).sqrt(), batch.target_mask
        )

    def _parameters(self) -> Tensor:
        return 1e-3 + self.log_parameters.clamp(max=5).exp()  # the floor keeps a noiseless table's matrices regular

    def _features(self, x: Tensor) -> Tensor:
        bumps = (-0.5 * (x[..., None, :] - self.centres).square().sum(dim=-1) / self.bandwidth**2).exp()
        return torch.cat([bumps, x, torch.ones_like(x[..., :1])], dim=-1)

    def _mean(self, x: Tensor) -> Tensor:
        return self._features(x) @ self.weights

    def _fit_mean(self, batches: list[Batch]) -> None:
        """Generalised least squares: a plain fit would bend the curve towards the offsets of the longest tasks."""
        for output, parameters in enumerate(self._parameters()):
            products = torch.eye(len(self.weights) + 1).double()  # of [features, y], with the ridge
            for batch in batches:
                x, real = batch.xt.double(), full_mask(batch.xt, batch.target_mask)
                columns = zero_padding(torch.cat([self._features(x), batch.yt[..., output, None]], dim=-1), real)
                whitened = torch.linalg.solve_triangular(_factor(parameters, x, real), columns, upper=False).flatten(
                    0, 1
                )
                products += whitened.T @ whitened
            self.weights[:, output] = torch.linalg.solve(products[:-1, :-1], products[:-1, -1])

    @torch.enable_grad()
    def _fit(self, x: Tensor, y: Tensor, real: Tensor) -> None:
        residuals = y - self._mean(x)
        optimizer = torch.optim.LBFGS(
            [self.log_parameters.requires_grad_()], max_iter=FITTING_STEPS, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            densities = [
                JointNormal(torch.zeros_like(y[..., :1]), _factor(parameters, x, real), real).log_prob(
                    residuals[..., output, None]
                )
                for output, parameters in enumerate(self._parameters())
            ]
            value = -torch.stack(densities).sum() / real.sum()
            value.backward()
            return value

        optimizer.step(loss)
        self.log_parameters = self.log_parameters.detach()


def _covariance(parameters: Tensor, a: Tensor, b: Tensor) -> Tensor:
    offset, slope, signal, _ = parameters[:4].square()
    r = (3 * ((a[..., :, None, :] - b[..., None, :, :]) / parameters[4:]).square().sum(dim=-1)).clamp_min(1e-30).sqrt()
    return offset + slope * a @ b.mT + signal * (1 + r) * (-r).exp()


def _factor(parameters: Tensor, x: Tensor, real: Tensor) -> Tensor:
    return torch.linalg.cholesky(
        isolate_padding(_covariance(parameters, x, x) + parameters[3] ** 2 * torch.eye(x.shape[1]), real)
    )
