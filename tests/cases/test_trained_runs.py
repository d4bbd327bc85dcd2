"""A run that was trained on a table goes through the same predictor. Its few steps teach it next to nothing."""

import numpy as np
import pandas as pd
import pytest

import np_lightning as npl
from np_lightning.errors import OutsideTraining
from np_lightning.gp.task_sizes import is_proportional
from tests.cases.makers import network, noise, rmse, rng, said
from tests.helpers import fit_args


def products(count, weeks, seed=0):
    table = pd.DataFrame({"product": np.arange(count).repeat(weeks), "week": np.tile(range(1, weeks + 1), count)})
    table["kind"] = np.where(table["product"] % 2, "tool", "toy")
    return table.assign(units=(30 * np.sin(table.week / 2) + noise(len(table), 10, seed)).clip(0))


@pytest.mark.slow
def test_horizons_grids_new_tasks_and_limits(cli):
    products(12, 12).to_csv("data.csv", index=False)
    columns = ["--data.path=data.csv", "--data.task=product", "--data.x=week,kind", "--data.y=units", "--refit=false"]
    cli(*fit_args("table", 2, "run", *columns))
    started = products(2, 4, seed=1)

    found = npl.predict(started, model="run", horizon=8)
    assert found.week.tolist() == list(range(5, 13)) * 2 and found.kind.tolist() == ["toy"] * 8 + ["tool"] * 8
    assert "its own 'kind'" in said(found, "task inputs")
    found = npl.predict(started, model="run", grid=12)
    assert found.week.tolist() == pytest.approx(list(range(1, 13)) * 2) and "from 1 to 12" in said(found, "grid")

    planned = pd.DataFrame({"product": "planned", "kind": "tool", "week": [1, 3, 6]})
    with pytest.warns(OutsideTraining, match="as any task of the training"):
        found = npl.predict(started, model="run", targets=planned)
    assert (found.units_lower < found.units_mean).all() and (found.units_mean < found.units_upper).all()

    gaps = products(6, 12, seed=2).assign(units=lambda table: table.units.mask(table.index % 5 == 0))
    found = npl.predict(gaps, model="run", fill=True)
    assert found.units_lower.min() == 0 and "never negative" in said(found, "limits")


@pytest.mark.slow
def test_curves_that_differ_a_thousandfold_get_intervals_of_their_own_size(cli):
    table = products(20, 12).drop(columns="kind")
    table["units"] = 1000 ** (table["product"] / 19) * (2 + np.sin(table.week / 2)) * (1 + noise(240, 0.05))
    table.to_csv("data.csv", index=False)
    cli(*fit_args("table", 2, "run", "--data.path=data.csv", "--data.task=product", "--data.x=week", "--data.y=units"))
    small = table[:4]
    found, large = (npl.predict(small.assign(units=size * small.units), model="run", horizon=8) for size in (1, 1000))
    assert found.units_std.tolist() == pytest.approx(large.units_std / 1000, rel=0.01) and found.units_std.max() < 5
    assert "in proportion" in said(found, "task sizes")


def test_variation_that_does_not_grow_with_the_size_is_not_proportional():
    sizes = np.geomspace(20, 20_000, 20)[:, None]
    assert is_proportional(sizes * (1 + noise((20, 12), 0.05))) and not is_proportional(sizes + noise((20, 12)))
    assert not is_proportional(np.sqrt(np.log(sizes)) * (1 + noise((20, 12), 0.05)))


@pytest.mark.slow
def test_gaps_are_also_filled_from_what_the_run_never_saw(cli):
    """After the training, each station gets an offset of its own."""
    table = network(12, 330)
    table[:360].to_csv("data.csv", index=False)
    cli(*fit_args("table", 2, "run", "--data.path=data.csv", "--data.task=date", "--data.x=lon,lat", "--data.y=tmax"))
    later = table[360:].reset_index(drop=True)
    truth, is_gap = later.tmax + np.tile(noise(12, 5), 300), rng().random(3600) < 0.1
    found = npl.predict(later.assign(tmax=truth.mask(is_gap)), model="run", fill=True)[is_gap]
    assert rmse(found.tmax_mean, truth[is_gap]) < 2 and "other series" in said(found, "imputation")
    assert truth[is_gap].between(found.tmax_lower, found.tmax_upper).mean() == pytest.approx(0.9, abs=0.05)
