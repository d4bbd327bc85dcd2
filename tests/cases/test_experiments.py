"""Proposals that waste no experiment."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from tests.cases.makers import network, noise, one_good_ligand, one_good_run, rng, said, saved

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining")]


def test_the_search_goes_on_from_the_one_good_run():
    first = npl.suggest(one_good_run(), x="temp,ph", y="yield", maximize=True, count=4).iloc[0]
    assert abs(first.temp - 85) <= 8 and abs(first.ph - 7.6) <= 0.7 and first.yield_mean > 30
    found = npl.suggest(one_good_ligand(), x="ligand,temp", y="yield", maximize=True, count=4)
    assert (found.ligand == "D").all() and found.yield_mean[0] == approx(65, abs=3)


def test_no_proposal_lies_beside_a_failed_run():
    runs = pd.DataFrame(rng().random((24, 2)), columns=["a", "b"]).eval("cost = 3 - a - b")
    runs.loc[(runs.a > 0.81) & (runs.b > 0.76), "a"] = 0.81  # a failure acts as far as the nearest run that worked
    runs.loc[5] = 0.95, 0.9, 1000
    found = npl.suggest(runs.assign(cost=runs.cost + noise(24, 0.03)), x="a,b", y="cost", minimize=True, count=3)
    assert ((found[["a", "b"]] - [0.95, 0.9]).abs().max(axis=1) > 0.1).all()


def test_a_mixture_adds_up():
    runs = pd.DataFrame(rng().multinomial(100, rng(1).dirichlet([2] * 3, 15)), columns=["resin", "filler", "solvent"])
    runs["strength"] = 0.6 * runs.resin + 0.4 * runs.filler + 0.2 * runs.solvent + noise(15, 2)
    found = npl.suggest(saved(runs), x="resin,filler,solvent", y="strength", maximize=True, count=4)
    assert (found.resin + found.filler + found.solvent).tolist() == [100] * 4 and "stays at 100" in said(found, "total")


def test_runs_under_way_are_part_of_the_batch():
    runs = pd.DataFrame({"temp": rng().uniform(20, 95, 7), "time": rng(1).uniform(3, 9, 7)}).round(1)
    runs["yield"] = 80 - (runs.temp - 72) ** 2 / 60 - (runs.time - 6) ** 2 + noise(7)
    options = {"x": "temp,time", "y": "yield", "maximize": True, "count": 3}
    pending = npl.suggest(runs, **options)[["temp", "time"]]
    found = npl.suggest(pd.concat([runs, pending]), **options)[["temp", "time"]]
    span = np.ptp(runs[["temp", "time"]].to_numpy(), axis=0)
    assert (np.abs(found.to_numpy()[:, None] - pending.to_numpy()) / span).max(axis=-1).min() > 0.05


def test_an_input_that_spans_decades_is_searched_on_that_scale():
    dose = np.outer(10.0 ** np.arange(-2, 4), [1, 2, 5]).ravel()[:16]
    table = pd.DataFrame({"dose": dose, "growth": 100 * dose / (dose + 0.009) / (1 + (dose / 200) ** 0.45)})
    found = npl.suggest(table, x="dose", y="growth", maximize=True, count=2)
    assert 0.15 <= found.dose[0] <= 0.6 and "--log none" in said(found, "log scale")
    runs = pd.DataFrame({"lr": 10 ** rng().uniform(-6, -1.3, 14), "depth": rng(1).integers(4, 10, 14)})
    runs["loss"] = 0.3 + 0.11 * (np.log10(runs.lr) + 4.2) ** 2 + 0.01 * (runs.depth - 6) ** 2
    assert npl.suggest(runs, x="lr,depth", y="loss", minimize=True, count=4).lr.between(2e-5, 2e-4).all()


def test_rows_that_are_left_out_are_said_and_a_category_may_be_called_na():
    runs = pd.DataFrame({"region": np.tile(["EU", "NA", "AS"], 10), "price": rng().uniform(0, 1, 30)})
    path = saved(runs.assign(sales=runs.price + 5 * (runs.region == "NA") + noise(30, 0.1)))
    options = {"x": "region,price", "y": "sales", "maximize": True}
    left_out = said(npl.suggest(path, **options), "rows left out")
    assert "10 of 30 rows" in left_out and "--categories region keeps 'NA'" in left_out
    assert npl.suggest(path, categories="region", **options).region[0] == "NA"


def test_a_network_across_the_180th_meridian():
    table, options = network(30, 3, west=176), {"task": "date", "x": "lon,lat", "y": "tmax"}
    table["lon"] = (table.lon + 180) % 360 - 180
    proposed, grid = npl.suggest(table, explore=True, count=3, **options), npl.predict(table, grid=5, **options)
    for found in (proposed, grid):
        assert found.lon.abs().between(176, 180).all() and "across 180°" in said(found, "angles")


def test_suggest_and_predict_give_one_std_of_yes_or_no():
    places = pd.DataFrame(rng().uniform(0, 100, (60, 2)), columns=["easting", "northing"])
    table, options = (
        places.assign(found=1 * (rng(1).random(60) < places.easting / 100)),
        {"x": list(places), "y": "found"},
    )
    proposed = npl.suggest(table, explore=True, count=2, **options)
    predicted = npl.predict(table, targets=proposed[list(places)], **options)
    assert proposed.found_std.tolist() == approx(predicted.found_std.tolist(), rel=1e-3)
    assert proposed.found_std.max() <= 0.5
