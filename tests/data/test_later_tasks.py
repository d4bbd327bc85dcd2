"""The synthetic and predator-prey tasks of later work."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import np_lightning
from np_lightning.data import PredatorPreyDataModule, SyntheticDataModule
from np_lightning.distributions import IndependentNormal
from np_lightning.errors import UsageError
from np_lightning.metrics import OutputScores, TaskScores
from np_lightning.priors import functions, lotka_volterra
from np_lightning.report.later_work import later_work_table, published_cells
from np_lightning.report.rows import Results
from np_lightning.training.summary import summary

BRIEF = {"trainer.max_steps": 1, "eval_batches": 1, "model.width": 8, "threads": 1, "trainer.accelerator": "cpu"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "joint", "marginal"),
    [("eq", -0.020, -0.217), ("matern", -0.067, -0.298), ("weakly_periodic", -0.058, -0.255)],
)
def test_the_exact_gp_scores_what_an_independent_implementation_does(function, joint, marginal):
    found = SyntheticDataModule(function).baselines("in_range", 256)
    assert found["exact_gp_joint"] == pytest.approx(joint, abs=0.015)
    assert found["exact_gp"] == pytest.approx(marginal, abs=0.04)  # which turns on how many contexts are tiny


def test_the_shifted_test_is_the_other_one_moved():
    here, there = (SyntheticDataModule("mixture").batch(split, 3) for split in SyntheticDataModule.test_splits)
    torch.testing.assert_close((here.xc + 4, here.yc, here.xt + 4, here.yt), there[:4])
    assert here.xt.shape == (16, 100, 1) and here.xt.abs().max() <= 2


def test_a_sawtooth_is_a_noiseless_ramp_and_a_quarter_of_the_mixture():
    x, rng = torch.linspace(-2, 2, 41, dtype=torch.float64).expand(200, -1)[..., None], np.random.default_rng(0)
    slopes = ((functions.draw_values("sawtooth", x, rng).diff(dim=1) + 0.5) % 1 - 0.5) / 0.1
    assert slopes.std(dim=1).max() < 1e-9 and 0.5 <= slopes.abs().min() < slopes.abs().max() <= 1
    assert (slopes > 0).double().mean() == pytest.approx(0.5, abs=0.1)
    mixed = functions.draw_values("mixture", x, rng)
    assert ((mixed >= 0) & (mixed < 1)).all(dim=1).double().mean() == pytest.approx(0.25, abs=0.08)


def test_the_simulator_takes_the_steps_of_the_equations():
    class Middling:
        def uniform(self, low, high, size):
            return np.full(size, (low + high) / 2)

        def standard_normal(self, shape, dtype):
            return np.full(shape, 0.01, dtype)

    x = y = 52.5
    for _ in range(455):  # to the first step after year 0
        kick = 5.25 * 0.022**0.5 * 0.01
        x, y = (
            abs(x + x * (0.5 - 0.06 * y) * 0.022 + kick * x ** (1 / 6)),
            abs(y + y * (0.06 * x - 1) * 0.022 + kick * y ** (1 / 6)),
        )
    assert lotka_volterra.TIMES[[0, -1]] == pytest.approx([0.01, 100])
    assert lotka_volterra.simulate(1, Middling())[0, 0] == pytest.approx([3 * x, 3 * y], rel=1e-3)


def write_series(rows=91):
    lines = [f"{1845 + year},{40 + 30 * np.sin(year):.2f},{30 + 20 * np.cos(year):.2f}\n" for year in range(rows)]
    Path("pelts.csv").write_text("Year,Hare,Lynx\n" + "".join(lines))
    return "pelts.csv"


@pytest.mark.slow
@pytest.mark.parametrize("real", ["", "real_"])
def test_each_kind_of_task_holds_out_what_it_should(real):
    data = PredatorPreyDataModule(write_series())

    def years(kind):
        """For each task and species, those of the context and of the targets."""
        batch = data.batch(real + kind, 0)
        sides = (batch.xc, batch.yc, batch.context_mask), (batch.xt, batch.yt, batch.target_mask)
        assert all((y.isfinite().sum(dim=-1) == 1)[mask].all() for _, y, mask in sides)
        return [
            [
                [25 * x[task, mask[task] & y[task, :, species].isfinite(), 0] + 50 for x, y, mask in sides]
                for species in (0, 1)
            ]
            for task in range(16)
        ]

    for context, targets in sum(years("interpolation"), []):
        assert len(context) + len(targets) == 91 if real else 150 <= len(context) + len(targets) <= 250
        assert 1 <= len(targets) <= 20 if real else len(targets) == 100
    for (prey, later_prey), (predators, later_predators) in years("forecasting"):
        assert max(prey.max(), predators.max(), 25) < min(later_prey.min(), later_predators.min())
    hidden = [[len(targets) > 0 for _, targets in task] for task in years("reconstruction")]
    assert set(map(tuple, hidden)) == {(True, False), (False, True)}


def test_scores_are_per_value_in_the_counts_own_units_and_for_each_species():
    data = PredatorPreyDataModule()
    batch = data.batch("interpolation", 0)
    prediction = IndependentNormal(torch.zeros_like(batch.yt), torch.ones_like(batch.yt), batch.target_mask)
    overall, apart = TaskScores(), OutputScores(["prey", "predator"])
    overall.update(prediction, batch, data.units)
    apart.update(prediction, batch)
    densities = stats.norm.logpdf(batch.yt)
    assert overall.compute()["log_likelihood"] == pytest.approx(np.nanmean(densities) - np.log(50), rel=1e-5)
    assert list(apart.compute().values()) == pytest.approx(np.nanmean(densities, axis=(0, 1)), rel=1e-5)


def test_a_series_that_is_too_short_for_the_tests_is_refused():
    with pytest.raises(UsageError, match="span more than 75 years"):
        PredatorPreyDataModule(write_series(40)).setup("fit")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_runs_reach_the_table_of_published_cells_and_say_when_the_real_series_is_missing():
    coarse = BRIEF | {"model.points_per_unit": 4, "model.num_layers": 2}
    runs = [("convgnp_eq", {}), ("convcnp_predator_prey", {"data.path": write_series()}), ("convgnp_predator_prey", {})]
    eq, real, simulated = records = [np_lightning.fit(config, coarse | more).record for config, more in runs]
    assert "Left out: 3 tests on real" in summary(simulated) and "Left out" not in summary(real)
    assert {"log_likelihood_prey", "log_likelihood_predator"} <= set(real["scores"]["real_forecasting"])
    first, *others = later_work_table(Results(records)).rows
    scores = eq["scores"]["in_range"]
    assert first[-2].mean == pytest.approx(scores["baselines"]["exact_gp_joint"] - scores["log_likelihood"])
    assert first[-2].marks.startswith("†") and len(others) == 6 + 3 and len(published_cells()) == 22
