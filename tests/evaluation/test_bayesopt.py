import math

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from np_lightning.distributions import IndependentNormal
from np_lightning.evaluation import bayesopt
from np_lightning.evaluation.fitted_gp import FittedGP
from np_lightning.models import NeuralProcess


@pytest.mark.parametrize("z", [5, 0.3, -0.99, -1.01, -8, -60, -9000, -2e4])
def test_log_expected_improvement_equals_the_integral(z):
    # EI = std φ(z) ∫ t exp(z t - t² / 2) dt over t > 0, which does not underflow.
    integral, _ = integrate.quad(lambda t: t * math.exp(z * t - t * t / 2), 0, 40 / max(1, -z), epsabs=0)
    ours = bayesopt.log_expected_improvement(*torch.tensor([1 - 0.5 * z, 0.5, 1], dtype=torch.float64))
    assert ours.item() == pytest.approx(math.log(0.5 * integral) + stats.norm.logpdf(z), abs=1e-6)


class Interpolator(NeuralProcess):
    """Expects 0 everywhere, and is the less sure the further it is from every evaluated point."""

    def encode(self, xc, yc, mask):
        return xc

    def decode(self, state, xt, mask):
        return IndependentNormal(0 * xt, 1e-6 + (xt - state.mT).abs().amin(dim=-1, keepdim=True))


def test_the_loop_makes_the_known_choices(monkeypatch):
    values = torch.tensor([[0.0, 0, 0, 0, -1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, 0, -2]])
    grid = torch.tensor([0.0, 1, 2, 3, 4, 5.5, 6, 7, 8, 9])[:, None]
    monkeypatch.setattr(bayesopt, "GRID", grid)
    visited = bayesopt.optimise(bayesopt.model_surrogate(Interpolator()), values, torch.tensor([0, 7]), 2)
    assert visited.tolist() == [[0, 9, 4], [7, 0, 3]]
    regret = bayesopt.simple_regret(values, visited)
    np.testing.assert_allclose([regret["mean"], regret["std"]], [[1.5, 1.5, 1], [0.5, 0.5, 1]])


@pytest.mark.parametrize(("repeats", "expected"), [(True, [1, 0, 0, 0]), (False, [1, 0, 2, 3])])
def test_a_search_without_repeats_moves_on_to_the_next_best_point(monkeypatch, repeats, expected):
    grid = torch.arange(5.0)[:, None]

    def prefers_the_left(xc, yc, candidates):
        return candidates.T, torch.ones(1, 5)

    monkeypatch.setattr(bayesopt, "GRID", grid)
    visited = bayesopt.optimise(prefers_the_left, torch.zeros(1, 5), torch.tensor([1]), 3, repeats=repeats)
    assert visited.tolist() == [expected]


def test_the_fitted_gp_beats_random_search_and_finds_the_lengthscale():
    values, picks = bayesopt.draw_objectives("rbf", 12, seed=0)
    gp = FittedGP("rbf")
    fitted = bayesopt.simple_regret(values, bayesopt.optimise(gp, values, picks[:, 0], 25, repeats=False))["mean"][-1]
    assert fitted < 0.6 * bayesopt.simple_regret(values, picks[:, :26])["mean"][-1]
    assert 0.15 < gp.log_parameters[:, 0].exp().median() < 0.55


def test_a_walkthrough_keeps_a_peak_of_one_grid_point():
    def expects_one_low_point(xc, yc, candidates):
        return torch.where(torch.arange(1000) == 503, -1.0, 1.0)[None], torch.full((1, 1000), 0.1)

    shown = bayesopt.walkthrough(expects_one_low_point, torch.zeros(1000), torch.tensor([0, 503]), [1])
    frame = shown["frames"][0]
    assert shown["x"][frame["log_ei"].argmax()] == pytest.approx(frame["next"], abs=0.02)
