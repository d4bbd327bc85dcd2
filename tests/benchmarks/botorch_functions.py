"""Optimise BoTorch's test functions with `general`: `python -m tests.benchmarks.botorch_functions`."""

import argparse
import time
import warnings

import torch
from botorch import fit_gpytorch_mll, test_functions
from botorch.acquisition import LogExpectedImprovement
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood

from np_lightning.integrations.botorch import NPModel

FUNCTIONS = [test_functions.Branin(), test_functions.SixHumpCamel(), test_functions.Hartmann(3), test_functions.Levy(3)]
FIRST_POINTS = 5


def fitted_gp(x, y):
    model = SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def regret_and_time(function, surrogate, steps, seed):
    """Searches the unit cube, and maximises the negated function."""
    torch.manual_seed(seed)
    cube = torch.tensor([[0.0], [1.0]]).double().expand(2, function.dim)
    x = torch.rand(FIRST_POINTS, function.dim).double()
    low, high = function.bounds

    def values():
        return -function((low + (high - low) * x).clamp(low, high))[:, None]

    started = time.perf_counter()
    for _ in range(steps):
        point = torch.rand(1, function.dim).double()
        if surrogate:
            acquisition = LogExpectedImprovement(surrogate(x, values()), values().max())
            search = {"num_restarts": 4, "raw_samples": 256, "options": {"maxiter": 10}}
            point, _ = optimize_acqf(acquisition, cube, q=1, retry_on_optimization_warning=False, **search)
        x = torch.cat([x, point])
    return -values().max().item() - function.optimal_value, (time.perf_counter() - started) / steps


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| Function | general | SingleTaskGP | Random | general, s a step | SingleTaskGP, s a step |\n"
        + "|---" * 6
        + "|"
    )
    for function in FUNCTIONS:
        runs = [
            [regret_and_time(function, each, options.steps, seed) for seed in range(options.seeds)]
            for each in (NPModel, fitted_gp, None)
        ]
        regrets, seconds = torch.tensor(runs).permute(2, 0, 1)
        cells = [f"{row.mean():.2f} ± {row.std() / len(row) ** 0.5:.2f}" for row in regrets] + [
            f"{row.mean():.2f}" for row in seconds[:2]
        ]
        print(f"| {type(function).__name__}, {function.dim}-D | {' | '.join(cells)} |", flush=True)
