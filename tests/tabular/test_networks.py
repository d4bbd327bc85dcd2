"""Readings of stations on dates: filling their gaps, and maps."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import QuadMesh
from pytest import approx

import np_lightning as npl
from np_lightning.errors import UsageError
from np_lightning.tables.coordinates import coordinates_in
from np_lightning.tabular import predict

pytestmark = pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining")
READINGS = """date,weekday,station,lon,lat,wind,level
2024-01-01,Mon,007,8.0,59,3,1.50
2024-01-01,Mon,b,9.0,61,4,
2024-01-01,Mon,c,10.0,60,5,3.5
2024-01-01,Mon,d,11.0,60.5,6,4
2024-01-02,Tue,b,9.0,61,7,12
2024-01-02,Tue,c,10.0,60,8,13
2024-01-02,Tue,d,11.0,60.5,9,14.5
2024-01-03,Wed,c,10.0,60,1,
"""
OPTIONS = {"task": "date", "x": "lon,lat", "y": "level"}
FLAGS = [f"--{name}={value}" for name, value in OPTIONS.items()]


@pytest.fixture
def readings():
    return pd.read_csv(io.StringIO(READINGS), parse_dates=["date"])


@pytest.fixture
def drawn(monkeypatch):
    def panels(context, **options):
        figures = []
        monkeypatch.setattr(predict, "save_figure", lambda figure, _: figures.append(figure))
        return npl.predict(context, plot="map.png", **OPTIONS | options), figures[0].axes

    return panels


@pytest.mark.slow
def test_fill_keeps_every_cell_and_adds_the_stations_that_did_not_report(on_table, readings):
    found = on_table(READINGS, *FLAGS, "--fill")
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False).iloc[:, :7].agg(",".join, axis=1).tolist()
    assert written[:9] == [*READINGS.splitlines()[1:8], "2024-01-02,Tue,007,8.0,59,,", READINGS.splitlines()[8]]
    assert "Filled 2 of 12 values. 4 stay empty" in found.out
    table, seen = found.table, found.table.level.notna()
    assert (table.level_mean == table.level)[seen].all() and (table.level_std[seen] == 0).all()
    gaps = table.iloc[[1, 7]]
    expected = npl.predict("context.csv", targets=gaps[["date", "lon", "lat"]], **OPTIONS)
    pd.testing.assert_frame_equal(gaps.iloc[:, -4:], expected.iloc[:, -4:])
    assert npl.predict(readings, fill=True, **OPTIONS).level_mean.tolist() == approx(
        table.level_mean.tolist(), nan_ok=True
    )
    one_day = npl.predict(readings, fill=True, only=pd.Timestamp("2024-01-02"), **OPTIONS)
    assert one_day.station.tolist() == ["b", "c", "d", "007"]


@pytest.mark.slow
@pytest.mark.parametrize("lacking", ["b,,61", "b,,", ",9.0,"])
def test_fill_adds_no_second_row_for_a_station_whose_row_lacks_a_coordinate(on_table, lacking):
    found = on_table(READINGS.replace("Tue,b,9.0,61", f"Tue,{lacking}"), *FLAGS, "--fill").table
    tuesday = found[found.date == "2024-01-02"]
    assert tuesday.wind.tolist()[:3] == [7, 8, 9] and tuesday.lon.tolist()[3:] == [8]


def test_fill_names_stations_though_two_share_a_place_and_adds_nothing_to_curves(readings):
    twin = readings.query("station == 'd'").assign(station="e")
    assert npl.predict(pd.concat([readings[:7], twin]), fill=True, **OPTIONS).station.iloc[-1] == "007"
    curves = pd.DataFrame({"t": list("aaabbb"), "x": [0, 1, 2, 0, 3, 4], "y": [0, None, 2, 5, 6, 7], "z": range(6)})
    found = npl.predict(curves, task="t", x="x", y="y,z", fill=True)
    assert len(found) == 6 and found.y_mean[1] == approx(1, abs=0.3) and found.z_mean.tolist() == list(range(6))


def test_targets_with_no_date_are_predicted_on_each_or_only_on_some(readings):
    towns = pd.DataFrame({"town": ["A", "B"], "lon": [9, 10], "lat": [60, 61]})
    found = npl.predict(readings, targets=towns, **OPTIONS)
    assert found.town.tolist() == list("ABAB") and found.date.dt.day.tolist() == [1, 1, 2, 2]
    second = npl.predict(readings, targets=towns, only="2024-01-02", **OPTIONS)
    assert second.level_mean.tolist() == approx(found.level_mean[2:].tolist())
    with pytest.raises(UsageError, match="run from '2024-01-01' to '2024-01-02'"):
        npl.predict(readings, targets=towns, only="2024-01-03", **OPTIONS)
    with pytest.raises(UsageError, match="name their own tasks"):
        npl.predict(readings, targets=readings, only="2024-01-02", **OPTIONS)


def test_maps_have_north_up_a_fair_aspect_and_the_stations_that_reported(drawn, readings):
    found, (mean, std) = drawn(readings, x="lat,lon", only="2024-01-01", grid=3)
    assert (mean.get_xlabel(), mean.get_aspect()) == ("lon", approx(2))
    for axes, part in ((mean, "level_mean"), (std, "level_std")):
        cells, stations = axes.collections
        np.testing.assert_allclose(cells.get_array(), found.pivot(index="lat", columns="lon", values=part))
        assert stations.get_offsets().tolist() == [[8, 59], [10, 60], [11, 60.5]]
    assert (
        mean.collections[1].get_array().tolist() == [1.5, 3.5, 4]
        and mean.collections[1].norm is mean.collections[0].norm
    )


@pytest.mark.slow
def test_targets_bring_further_inputs_as_part_of_a_grid_or_as_scattered_places(drawn, readings):
    grid = pd.MultiIndex.from_product([range(8, 12), range(58, 62)], names=["lon", "lat"]).to_frame(index=False)
    land, options = grid.eval("wind = lon - 5")[1:], {"x": "lon,lat,wind", "only": "2024-01-02"}
    cells = drawn(readings, targets=land, **options)[1][0].collections[0]
    assert isinstance(cells, QuadMesh) and cells.get_array().mask.sum() == 1
    found, (mean, _) = drawn(readings, targets=land.iloc[[0, 5, 14]], **options)
    assert mean.collections[0].get_array().tolist() == found.level_mean.tolist()
    assert [axes.get_ylabel() for axes in drawn(readings, grid=2, **options)[1]] == ["level"] * 3


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Latitude (°N),Longitude (°E)", (1, 0)),
        ("x_km,y_km", (0, 1)),
        ("UTM_Northing,UTM_Easting", (1, 0)),
        ("x1,x2", None),
        ("along,latency", None),
        ("max,may", None),
    ],
)
def test_coordinates_are_known_by_their_names(names, expected):
    names = names.split(",")
    found = coordinates_in(pd.DataFrame([[0.0, 1], [2, 3]], columns=names, dtype=float))
    assert (found and tuple(map(names.index, found[:2]))) == expected


def test_a_check_warns_of_the_whole_context_and_not_of_its_folds():
    x = np.r_[np.arange(11.0), 100]
    table = pd.DataFrame({"x": x, "y": np.where(x == 4, 4444, np.sin(x))})
    with pytest.warns() as caught:
        npl.check(table, x="x", y="y")
    assert [str(each.message).partition(" See ")[2] for each in caught] == ["column 'y', row 4."]
