import math

import numpy as np
import pytest
import torch

from np_lightning.evaluation import function_search
from np_lightning.evaluation.bayesopt import minimise, model_surrogate, simple_regret
from np_lightning.evaluation.function_search import FIRST_POINTS, FUNCTIONS, FunctionSearches, Objective
from np_lightning.models import TNPD
from np_lightning.priors.gp import X_LIMIT

pytest.importorskip("botorch")


@pytest.mark.parametrize(("name", "dim"), [(name, dim) for dim, names in FUNCTIONS.items() for name in names])
def test_the_cube_holds_each_functions_minimum(name, dim):
    objective = Objective(name, dim)
    if name == "Michalewicz":  # a sum over its inputs, in which an input of 0 adds nothing
        line = torch.linspace(0, math.pi, 20_001, dtype=torch.float64)[:, None]
        minimiser = torch.cat([line[objective.function(line * axis).argmin()] for axis in torch.eye(dim)])
    else:
        minimiser = objective.function.optimizers[0]
    low, high = objective.function.bounds
    in_cube = X_LIMIT * (2 * (minimiser - low) / (high - low) - 1)
    assert objective(in_cube[None, None]).item() == pytest.approx(objective.minimum, abs=1e-5)


class Bowl:
    name, dim, minimum = "bowl", 3, 7.0
    centre = torch.tensor([1.2, -0.7, 2.0])

    def __call__(self, x):
        return 7 + 1000 * (x - self.centre).square().sum(dim=-1)


def search(surrogate, runs, steps):
    return minimise(surrogate, FunctionSearches(Bowl(), runs, seed=0), steps)


def test_a_surrogate_gets_a_scaled_history_and_its_best_guess_is_found():
    histories = []

    def knows_the_answer(xc, yc):
        histories.append(yc)
        return lambda x: ((x - Bowl.centre).norm(dim=-1), torch.ones(x.shape[:2]))

    visited = search(knows_the_answer, runs=6, steps=2)
    assert (visited[:, FIRST_POINTS:] - Bowl.centre).norm(dim=-1).median() < 0.03
    assert visited.abs().max() <= X_LIMIT
    assert [history.shape for history in histories] == [(6, 5, 1), (6, 6, 1)]
    np.testing.assert_allclose(histories[1].mean(dim=1), 0, atol=1e-12)
    np.testing.assert_allclose(histories[1].std(dim=1), function_search.HISTORY_STD)


def test_all_start_alike_and_a_run_does_not_depend_on_the_others():
    torch.manual_seed(0)
    model = TNPD(dim_x=3, width=8, num_layers=1).double().eval()
    together = search(model_surrogate(model, candidates=1), 3, 3)
    apart = search(model_surrogate(model, candidates=10**6), 2, 2)
    assert torch.equal(apart, together[:2, :-1])
    assert torch.equal(search(None, 3, 3)[:, :FIRST_POINTS], together[:, :FIRST_POINTS])
    assert not torch.equal(together[0], together[1])


def test_regret_counts_from_the_best_of_the_first_points():
    values = torch.tensor([[9.0, 8, 12, 12, 12, 20, 7], [11, 12, 12, 12, 10, 9, 30]])

    class Listed(Bowl):
        def __call__(self, x):
            return values

    regret = simple_regret(FunctionSearches(Listed(), 2, seed=0), values)
    np.testing.assert_allclose([regret["mean"], regret["std"] ** 2], [[2, 1.5, 1], [2, 0.5, 2]], rtol=1e-6)


def test_the_fitted_gp_predicts_each_runs_own_function():
    x = torch.from_numpy(np.random.default_rng(0).uniform(-2, 2, (2, 30, 2)))
    y = torch.stack([x[0, :, 0].sin(), 5 + x[1, :, 1]])
    mean, std = function_search.fitted_gp(x[:, :20], y[:, :20, None])(x[:, 20:])
    assert (mean - y[:, 20:]).abs().max() < 0.15 and 0 < std.min() < std.max() < 0.3
