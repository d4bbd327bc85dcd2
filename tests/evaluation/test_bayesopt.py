import math

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from np_lightning.distributions import IndependentNormal
from np_lightning.evaluation.bayesopt import log_expected_improvement, minimise, model_surrogate, simple_regret
from np_lightning.evaluation.fitted_gp import FittedGP
from np_lightning.evaluation.grid_search import GRID, GridSearches
from np_lightning.models import NeuralProcess


@pytest.mark.parametrize("z", [5, 0.3, -0.99, -1.01, -8, -60, -9000, -2e4])
def test_log_expected_improvement_equals_the_integral(z):
    # EI = std φ(z) ∫ t exp(z t - t² / 2) dt over t > 0, which does not underflow.
    integral, _ = integrate.quad(lambda t: t * math.exp(z * t - t * t / 2), 0, 40 / max(1, -z), epsabs=0)
    mean, std, best = torch.tensor([1 - 0.5 * z, 0.5, 1], dtype=torch.float64)
    ours = log_expected_improvement(lambda candidates: (mean, std), best, None)
    assert ours.item() == pytest.approx(math.log(0.5 * integral) + stats.norm.logpdf(z), abs=1e-6)


class Interpolator(NeuralProcess):
    """Expects 0 everywhere, and is the less sure the further it is from every evaluated point."""

    def encode(self, xc, yc, mask):
        return xc

    def decode(self, state, xt, mask):
        return IndependentNormal(0 * xt, 1e-6 + (xt - state.mT).abs().amin(dim=-1, keepdim=True))


def test_the_loop_makes_the_known_choices():
    values = torch.tensor([[0.0, 0, 0, 0, -1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, -2]])
    searches = GridSearches(values, torch.tensor([[0], [7]]), True, torch.tensor([0.0, 1, 2, 3, 4, 5.5, 6, 7, 8, 9]))
    visited = minimise(model_surrogate(Interpolator(), 10), searches, 2)
    assert visited[..., 0].tolist() == [[0, 9, 4], [7, 0, 3]]
    regret = simple_regret(searches, visited)
    np.testing.assert_allclose([regret["mean"], regret["std"]], [[1.5, 1.5, 1], [0.5, 0.5, 1]])


@pytest.mark.parametrize(("repeats", "expected"), [(True, [1, 0, 0, 0]), (False, [1, 0, 2, 3])])
def test_a_search_without_repeats_moves_on_to_the_next_best_point(repeats, expected):
    def prefers_the_left(xc, yc):
        return lambda candidates: (candidates[..., 0], torch.ones(1, 5))

    searches = GridSearches(torch.zeros(1, 5), torch.tensor([[1]]), repeats, torch.arange(5.0))
    assert minimise(prefers_the_left, searches, 3).flatten().tolist() == expected


@pytest.mark.slow
def test_the_fitted_gp_beats_random_search_and_finds_the_lengthscale():
    searches, gp = GridSearches.drawn("rbf", 12, seed=0), FittedGP("rbf")
    fitted, random = (simple_regret(searches, minimise(each, searches, 25))["mean"][-1] for each in (gp, None))
    assert fitted < 0.6 * random
    assert 0.15 < gp.log_parameters[:, 0].exp().median() < 0.55


def test_a_walkthrough_keeps_a_peak_of_one_grid_point():
    def expects_one_low_point(xc, yc):
        return lambda _: (torch.where(torch.arange(1000) == 503, -1.0, 1.0)[None], torch.full((1, 1000), 0.1))

    searches = GridSearches(torch.zeros(1, 1000), torch.tensor([[0]]), repeats=True)
    shown = searches.walkthrough(expects_one_low_point, GRID[None, [0, 503], None], [1])
    frame = shown["frames"][0]
    assert shown["x"][frame["log_ei"].argmax()] == pytest.approx(frame["next"], abs=0.02)
