"""Optimise with our weights and with SingleTaskGP: `python -m benchmarks.botorch_functions [--pools DIR]`.

DIR holds CSV files of finished experiments, whose last column is to be maximised. Both methods start from the same
random points, and choose by log expected improvement: among a pool's rows, or among random points of a function's
domain and points near the best so far.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from botorch import test_functions
from botorch.acquisition import LogExpectedImprovement

from benchmarks.tables import fitted_gp
from np_lightning.integrations.botorch import NPModel

FUNCTIONS = [test_functions.Branin(), test_functions.Hartmann(3), test_functions.Hartmann(6), test_functions.Levy(3)]
FIRST_POINTS, FAR_CANDIDATES, NEAR_CANDIDATES = 5, 700, 300


class Function:
    """Negated, on the unit cube."""

    def __init__(self, function):
        self.function, self.name = function, f"{type(function).__name__}, {function.dim}-D"
        self.best = -function.optimal_value

    def candidates(self, x, y):
        far = torch.rand(FAR_CANDIDATES, self.function.dim).double()
        if x is None:
            return far
        steps = torch.logspace(-2.3, -0.7, NEAR_CANDIDATES)[:, None] * torch.randn(NEAR_CANDIDATES, self.function.dim)
        return torch.cat([far, (x[y.argmax()] + steps).clamp(0, 1)])

    def random(self, candidates, count):
        return candidates[:count]

    def values(self, x):
        low, high = self.function.bounds
        return -self.function((low + (high - low) * x).clamp(low, high))[:, None]


class Pool:
    """Its values are in units of their std."""

    name = "Pools"

    def __init__(self, file):
        table = torch.tensor(pd.read_csv(file).to_numpy(float))
        self.x, self.y = table[:, :-1], table[:, -1:] / table[:, -1].std()
        self.best = self.y.max()

    def candidates(self, x, y):
        return self.x if x is None else self.x[~self._matches(x).any(dim=0)]

    def random(self, candidates, count):
        return candidates[torch.randperm(len(candidates))[:count]]

    def values(self, x):
        return self.y[self._matches(x).int().argmax(dim=1)]

    def _matches(self, x):
        return (x[:, None] == self.x).all(dim=-1)


def search(problem, surrogate, steps, seed):
    """The last regret, the mean regret over the steps, and the seconds a step."""
    torch.manual_seed(seed)
    x, seconds = problem.random(problem.candidates(None, None), FIRST_POINTS), 0.0
    for _ in range(steps):
        y = problem.values(x)
        candidates, started = problem.candidates(x, y), time.process_time()
        if surrogate:
            acquisition = LogExpectedImprovement(surrogate(x, y), y.max())
            with torch.no_grad():
                chosen = candidates[acquisition(candidates[:, None]).argmax(), None]
        seconds += time.process_time() - started
        x = torch.cat([x, chosen if surrogate else problem.random(candidates, 1)])
    regrets = problem.best - problem.values(x)[:, 0].cummax(dim=0).values[FIRST_POINTS:]
    return regrets[-1].item(), regrets.mean().item(), seconds / steps


def with_error(values):
    return f"{values.mean():.2f} ± {values.std() / len(values) ** 0.5:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="kernel")
    parser.add_argument("--pools", type=Path)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    groups = [[Function(function)] for function in FUNCTIONS]
    groups += [[Pool(file) for file in sorted(options.pools.glob("*.csv"))]] if options.pools else []
    print("| Problem | Ours | SingleTaskGP | Random | Ours less the GP's | The same, over all steps | Times as fast |")
    print("|---" * 7 + "|")
    for problems in groups:
        runs = [(problem, seed) for problem in problems for seed in range(options.seeds)]
        ours, gp, random = (
            torch.tensor([search(problem, surrogate, options.steps, seed) for problem, seed in runs]).T
            for surrogate in (partial(NPModel, model=options.model), fitted_gp, None)
        )
        cells = [with_error(each) for each in (ours[0], gp[0], random[0], *(ours - gp)[:2])]
        print(f"| {problems[0].name} | {' | '.join(cells)} | {gp[2].mean() / ours[2].mean():.1f} |", flush=True)
