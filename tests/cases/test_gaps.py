"""Imputation with ``fill``: which rows it adds, and which cells it takes for missing."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from tests.cases.makers import dates, network, noise, rmse, rng, said, saved

NETWORK = {"task": "date", "x": "lon,lat", "y": "tmax", "fill": True}


def test_hours_with_no_row_are_added():
    truth = 15 + 5 * np.sin(2 * np.pi * np.arange(240) / 24)
    table = pd.DataFrame({"time": dates(240, "h"), "temp": truth + noise(240, 0.2)})
    found = npl.predict(saved(table.drop(range(100, 112))), x="time", y="temp", fill=True)
    assert found.time.tolist() == table.time.tolist() and "--step" in said(found, "step")
    assert found.temp_mean[100:112].tolist() == approx(truth[100:112], abs=0.3)


def test_a_date_with_no_row_is_added_to_a_network():
    table = network(6, 8)
    found = npl.predict(saved(table[table.date != "2024-06-04"]), **NETWORK)
    assert found[["date", "station"]].values.tolist() == table[["date", "station"]].values.tolist()


def test_wind_from_the_north():
    truth, is_gap = 25 * np.sin(np.arange(200) / 9), rng(1).random(200) < 0.2
    table = pd.DataFrame({"time": dates(200, "h"), "wind_dir": (truth + noise(200, 4)).round() % 360})
    found = npl.predict(table.assign(wind_dir=table.wind_dir.mask(is_gap)), x="time", y="wind_dir", fill=True)
    assert np.abs((found.wind_dir_mean - truth + 180) % 360 - 180)[is_gap].max() < 10
    assert found.wind_dir_mean.between(0, 360).all() and "--angles none" in said(found, "angles")


@pytest.mark.slow
def test_a_code_of_nines_is_missing():
    table = network(25, 8)
    coded = table.tmax.mask(table.index % 11 == 5, -9999).mask(table.index % 20 == 12)
    found = npl.predict(saved(table.assign(tmax=coded)), **NETWORK)
    assert found.tmax_mean.tolist() == approx(table.tmax.tolist(), abs=1) and "-9999" in said(found, "missing values")


def test_each_animal_keeps_its_diet():
    table = pd.DataFrame({"animal": np.arange(12).repeat(8), "day": np.tile(range(0, 24, 3), 12)})
    table["diet"] = np.array(["oats", "maize", "barley"])[table.animal % 3]
    truth = 40 + (8 + table.animal % 3) * table.day
    table["weight"] = (truth + noise(96)).mask(table.index.isin([11, 52]))
    found = npl.predict(table, task="animal", x="day,diet", y="weight", fill=True)
    assert found.weight_mean.tolist() == approx(truth.tolist(), abs=4) and "Filled 2 of 96" in found.attrs["summary"]


@pytest.mark.slow
@pytest.mark.parametrize("columns", ["date station lon lat tmax", "date lon lat tmax"])
def test_coordinates_that_are_rounded_in_two_ways_are_one_station(columns):
    table = network(15, 8)
    table.loc[60:, ["lon", "lat"]] = table.loc[60:, ["lon", "lat"]].round(3)
    found = npl.predict(saved(table.drop([3, 80])[columns.split()]), **NETWORK)
    assert len(found) == 120 and found.tmax.isna().sum() == 2 and "15 stations" in said(found, "stations")


def test_two_sensors_on_one_mast_are_two_stations():
    table = network(15, 4)
    table = pd.concat([table, table[table.station == "S00"].assign(station="S00b")]).sort_values(["date", "station"])
    found = npl.predict(saved(table.reset_index(drop=True).drop(17)), **NETWORK)
    assert len(found) == 64 and found[found.tmax.isna()][["date", "station"]].values.tolist() == [
        ["2024-06-02", "S00b"]
    ]


@pytest.mark.slow
@pytest.mark.parametrize("column", ["lon", "date"])
def test_a_row_that_lacks_its_place_or_date_gets_no_twin(column):
    table = network(8, 4).drop(columns="station")
    table.loc[10, column] = None
    assert len(npl.predict(saved(table), **NETWORK)) == 32


def test_curves_with_inputs_of_their_own_share_no_places():
    x = rng().integers(0, 70, 240) + np.tile(np.arange(12), 20) / 12
    table = pd.DataFrame({"curve": np.arange(20).repeat(12), "x": x.round(1), "y": np.sin(x / 20)})
    table.loc[5, "y"] = None
    assert len(npl.predict(table, task="curve", x="x", y="y", fill=True)) == 240


def test_large_ids_stay_apart_when_a_row_is_added():
    table = network(8, 4).assign(reading=2**53 + np.arange(32)).drop(10)
    assert npl.predict(table, **NETWORK).reading.dropna().tolist() == table.reading.tolist()


@pytest.mark.slow
def test_a_tasks_dates_are_compared_as_dates():
    table = network(6, 5)
    days = pd.to_datetime(table.date).astype(object)
    table.assign(date=days.mask(table.index % 5 == 0, table.date)).to_excel("mixed.xlsx", index=False)
    table.assign(date=days).to_excel("clean.xlsx", index=False)
    with pytest.warns(UserWarning, match="is read as"):
        assert len(npl.predict("mixed.xlsx", **NETWORK)) == 30
    assert len(npl.predict("clean.xlsx", only="2024-06-03", **NETWORK)) == 6


@pytest.mark.parametrize("name", ["data.csv", "data.xlsx"])
def test_elapsed_times_past_a_day(name):
    hours = 1.5 * np.arange(20)
    table = pd.DataFrame({"Time": [timedelta(hours=hour) for hour in hours], "OD": 1 / (1 + np.exp(5 - hours / 3))})
    table.loc[10, "OD"] = None
    if name.endswith("csv"):
        saved(table.assign(Time=[f"{int(hour)}:{int(hour % 1 * 60):02}:00" for hour in hours]))
    else:
        sheet = (book := pytest.importorskip("openpyxl").Workbook()).active
        for row in [list(table), *table.astype(object).where(table.notna(), None).values.tolist()]:
            sheet.append(row)
        book.save(name)
    found = npl.predict(name, x="Time", y="OD", fill=True)
    assert found.Time[10] == timedelta(hours=15) and found.OD_mean[10] == approx(0.5, abs=0.02)


def test_readings_below_a_detection_limit_are_low():
    wells = pd.DataFrame(rng().uniform(0, 100, (80, 2)), columns=["easting", "northing"])
    tce = 60 * np.exp(-((wells.easting - 25) ** 2 + (wells.northing - 40) ** 2) / 600) * np.exp(noise(80, 0.05, 1))
    clean, options = wells[tce < 5], {"x": "easting,northing", "y": "tce"}
    found = npl.predict(saved(wells.assign(tce=tce.round(2).astype(str).mask(tce < 5, "<5"))), targets=clean, **options)
    assert found.tce_mean.between(0, 5).mean() > 0.95 and rmse(found.tce_mean, tce[tce < 5]) < 2.5
    assert "--missing '<5'" in said(found, "detection limits")
    found = npl.predict(saved(wells.assign(tce=tce.astype(str).mask(tce < 5, "n.d."))), targets=clean, **options)
    assert "'n.d.' in 'tce' means not measured" in found.attrs["summary"] and "as in <5" in found.attrs["summary"]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "x"), [("date", "lon,lat"), ("date", "station"), ("station", "date")])
def test_a_stations_own_record_fills_its_gaps(task, x):
    table, is_gap = network(12, 30), rng(1).random(360) < 0.1
    truth = 30 + np.tile(noise(12, 5, 2), 30) + noise(30, 4, 3).repeat(12)
    table["tmax"] = (truth + noise(360, 0.3, 4)).round(1)
    found = npl.predict(table.assign(tmax=table.tmax.mask(is_gap)), task=task, x=x, y="tmax", fill=True)
    assert rmse(found.tmax_mean[is_gap], truth[is_gap]) < 0.4 and "--station none" in said(found, "imputation")
    assert 0.75 < table.tmax.between(found.tmax_lower, found.tmax_upper)[is_gap].mean() < 1


def test_an_hour_in_which_one_station_or_none_reported_follows_the_hours_around_it():
    table, truth = network(6, 48), 15 + 5 * np.sin(2 * np.pi * np.arange(48) / 24).repeat(6)
    table["date"], table["tmax"] = dates(48, "h").repeat(6), truth + noise(288, 0.2)
    gaps = [*range(120, 126), *range(181, 186)]
    found = npl.predict(table.drop(gaps), **NETWORK).iloc[gaps]
    assert found.tmax_mean.tolist() == approx(truth[gaps], abs=1) and found.tmax_std.max() < 1


@pytest.mark.slow
def test_one_output_fills_a_long_gap_in_another():
    pm10 = 40 + np.convolve(noise(159), np.ones(10), "valid") * 2
    table = pd.DataFrame({"day": dates(150), "pm25": 0.6 * pm10 + noise(150, 0.3, 1), "pm10": pm10})
    context, options = table.assign(pm25=table.pm25.drop(range(40, 60))), {"x": "day", "y": "pm25,pm10", "fill": True}
    assert rmse(npl.predict(context, **options).pm25_mean[40:60], table.pm25[40:60]) < 0.6
    assert rmse(npl.predict(context, station="none", **options).pm25_mean[40:60], table.pm25[40:60]) > 2


@pytest.mark.slow
def test_series_that_have_nothing_in_common_are_filled_by_the_model_alone():
    t, curve = np.tile(np.arange(20), 4), np.arange(4).repeat(20)
    y = pd.Series(np.sin(t / (1.5 + curve / 3) + curve) + noise(80, 0.01)).mask(rng().random(80) < 0.15)
    table, options = pd.DataFrame({"curve": curve, "t": t, "y": y}), {"task": "curve", "x": "t", "y": "y", "fill": True}
    found = npl.predict(table, **options)
    assert found.y_mean.tolist() == approx(npl.predict(table, station="none", **options).y_mean.tolist())
    assert not said(found, "imputation")
