import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import np_lightning as npl
from np_lightning.errors import UsageError
from np_lightning.models import CNP
from np_lightning.models.weights import shared_model
from np_lightning.proposals import explore, region

pytestmark = pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining")
OPTIONS = {"x": "lon,lat", "y": "rain", "explore": True}


@pytest.fixture(autouse=True)
def coarse(monkeypatch):
    monkeypatch.setattr(region, "CELLS_ACROSS", 14)
    monkeypatch.setattr(explore, "MAX_PLACES", 120)


def places(count, seed):
    return pd.DataFrame(np.random.default_rng(seed).uniform(0, 6, (count, 2)), columns=["lon", "lat"])


def read(stations, day=0):
    noise = np.random.default_rng(day).normal(0, 0.1, len(stations))
    return stations.assign(day=day, rain=np.sin(stations.lon + day) * np.cos(stations.lat) + noise)


@torch.no_grad()
def test_each_choice_leaves_the_least_variance_and_a_silent_station_counts():
    stations, sites, wanted = places(15, 0), places(8, 1), places(20, 2)
    days = [read(stations[:-1], 0), read(stations[1:], 1).eval("rain = 50 * rain")]
    found = npl.suggest(pd.concat(days), task="day", candidates=sites, targets=wanted, count=3, **OPTIONS)

    joints = []
    for day, silent in zip(days, (stations[-1:], stations[:1]), strict=True):
        xc, yc, xt = (
            torch.tensor(each.to_numpy())[None]
            for each in (day[["lon", "lat"]], day[["rain"]], pd.concat([sites, silent, wanted]))
        )
        joints.append(shared_model("kernel").condition(xc, yc)(xt).covariance()[0, 0].numpy())

    def left(chosen):
        at = [8, *chosen]
        return np.array(
            [(k - k[:, at] @ np.linalg.solve(k[np.ix_(at, at)], k[at])).diagonal()[9:].mean() for k in joints]
        )

    chosen = []
    for row in found.itertuples():
        chosen.append(min(set(range(8)) - set(chosen), key=lambda site: (left([*chosen, site]) / left([])).sum()))
        assert (row.lon, row.lat) == tuple(sites.iloc[chosen[-1]])
        assert row.rain_region_std == approx(np.sqrt(left(chosen).mean()), rel=1e-5)


@pytest.mark.slow
def test_a_hole_in_the_network_gets_the_sensor_unless_one_is_planned_there(on_table):
    grid = pd.MultiIndex.from_product([range(8)] * 2, names=["lon", "lat"]).to_frame(index=False) + places(64, 0) / 20
    stations = read(grid.query("lon + lat < 9 and not (2 < lon < 5 and 1 < lat < 4)"))
    options = ("--x=lon,lat", "--y=rain", "--explore", "--count=4")
    found = on_table(stations, *options, "--plot=next.png", command="suggest")
    table, first = found.table, found.table[["lon", "lat"]][:1]
    assert first.iloc[0].tolist() == approx([3, 2], abs=0.8) and (table.lon + table.lat).max() < 8.6
    assert table.rain_region_std.is_monotonic_decreasing and "area that the stations span" in found.out
    planned, same = npl.suggest(pd.concat([stations, first]), **OPTIONS), ["lon", "lat", "rain_region_std"]
    assert planned[same].iloc[0].tolist() == approx(table[same].iloc[1].tolist(), rel=0.05)
    outside = npl.suggest(stations, bounds={"lon": (6, 8), "lat": (6, 8)}, count=2, **OPTIONS)
    assert outside.lon.between(6, 8).all() and outside.lat.between(6, 8).all()


def test_further_inputs_come_from_the_targets_which_keep_their_columns():
    stations, towns = read(places(12, 0).eval("elev = lon * lat")), places(3, 1).eval("elev = lon * lat")
    options = OPTIONS | {"x": "lon,lat,elev", "y": "rain,day"}
    with pytest.raises(UsageError, match="'elev' is known only at the stations"):
        npl.suggest(stations, **options)
    towns = pd.concat([towns.assign(town=list("abc")), stations[list(towns)]])
    assert sorted(npl.suggest(stations, targets=towns, count=3, **options).town) == list("abc")
    with pytest.raises(UsageError, match="Only 3 places"):
        npl.suggest(stations, candidates=towns, count=4, **options)


def test_experiments_are_explored_within_their_range():
    dose = np.r_[np.linspace(0, 1, 6), np.linspace(4, 5, 6)]
    done = pd.DataFrame({"dose": dose, "base": np.resize(list("AB"), 12), "y": np.sin(2 * dose)})
    assert 1.5 < npl.suggest(done, x="dose,base", y="y", explore=True).dose[0] < 3.5


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"model": CNP(dim_x=2)}, "gives no covariance"),
        ({"maximize": True}, "Pass one of"),
        ({"maximize": True, "explore": False, "task": "day"}, "--task goes with --explore"),
        ({"x": "lon", "plot": "a.png"}, "--plot draws maps"),
        ({"context": read(places(6, 0).eval("lat = lon"))}, "on one line"),
    ],
)
def test_explore_says_what_it_needs(change, expected):
    with pytest.raises(UsageError, match=expected):
        npl.suggest(**{"context": read(places(6, 0))} | OPTIONS | change)


def test_a_large_region_is_thinned_evenly():
    x = np.stack(np.meshgrid(np.arange(100.0), np.arange(100.0)), axis=-1).reshape(-1, 2)
    counts = np.histogram2d(*x[region.spread_evenly(x, 1000)].T, bins=5)[0]
    assert counts.sum() == 1000 and np.abs(counts - 40).max() <= 6  # a random sample strays by 12
