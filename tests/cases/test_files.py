"""Files as people save them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from np_lightning.errors import FileWarning, OutsideTraining
from np_lightning.integrations.sklearn import NPRegressor
from tests.cases.makers import dates, noise, rng, saved


@pytest.mark.slow
def test_a_label_in_another_case_is_that_label_and_a_new_one_spans_them_all():
    heat, solvent = rng().integers(30, 95, 30), np.tile(["Acetone", "Ethanol", "Water"], 10)
    table = pd.DataFrame({"heat": heat, "solvent": solvent, "y": 40 + 0.3 * heat + 20 * (solvent == "Ethanol")})
    table["y"] += noise(30, 0.5)
    targets = pd.DataFrame({"heat": 60, "solvent": ["ethanol", "Toluene"]})
    with pytest.warns(OutsideTraining, match="never has 'Toluene'"):
        found = npl.predict(saved(table), x="heat,solvent", y="y", targets=targets)
        draws = NPRegressor().fit(table[["heat", "solvent"]], table.y).sample_y(targets, 2000)
    assert found.y_mean[0] == approx(78, abs=2) and found.y_std[1] == approx(10, abs=2)
    assert draws.std(axis=1) == approx(found.y_std.to_numpy(), rel=0.1)


def test_summary_rows_are_named_and_left_out():
    table = pd.DataFrame({"temp": np.arange(20.0, 70, 5)}, index=[f"S{number}" for number in range(10)])
    table["mass"] = 200 + 3 * table.temp + noise(10, 2)
    table.loc["Mean"], table.loc["SD"] = table.mean(), table.std()
    path = saved(table.round(1).reset_index(names="sample"))
    with pytest.warns(FileWarning, match="'Mean' on line 12, 'SD' on line 13"):
        found = npl.predict(path, x="temp", y="mass", targets=pd.DataFrame({"temp": [20, 18]}))
    assert found.mass_mean.tolist() == approx([260, 254], abs=5) and found.mass_std.max() < 6


def test_a_workbook_in_and_out():
    pd.DataFrame({"day": range(10), "height": 2 * np.arange(10) + noise(10, 0.1)}).to_excel("data.xlsx", index=False)
    npl.predict("data.xlsx", x="day", y="height", grid=3, out="out.xlsx")
    assert pd.read_excel("out.xlsx").height_mean.tolist() == approx([0, 9, 18], abs=0.3)


def test_a_name_in_a_merged_cell_belongs_to_all_its_rows():
    rows = pd.MultiIndex.from_product([["a", "b", "c"], range(0, 70, 10)], names=["plant", "day"])
    heights = np.outer([2, 3, 4], np.arange(0, 70, 10) / 3).ravel() + noise(21, 0.3)
    pd.DataFrame({"height": heights}, index=rows).to_excel("data.xlsx", merge_cells=True)
    found = npl.predict("data.xlsx", task="plant", x="day", y="height", targets=pd.DataFrame({"day": [55]}))
    assert found.height_mean.tolist() == approx([37, 55, 73], abs=2)


def test_the_regressor_reads_dates_in_text():
    months = dates(25, "MS", "2022-01-01").strftime("%Y-%m-%d")
    table = pd.DataFrame({"month": months, "sales": np.linspace(100, 162.7, 25).round(1)})
    expected = npl.predict(saved(table[:24]), x="month", y="sales", targets=table[24:]).sales_mean.item()
    assert NPRegressor().fit(table[["month"]][:24], table.sales[:24]).predict(table[["month"]][24:]) == approx(expected)
    assert expected == approx(162.7, abs=3)


def test_quarters_and_percentages():
    quarters = [f"{2021 + number // 4}-Q{1 + number % 4}" for number in range(12)]
    path = saved(pd.DataFrame({"quarter": quarters, "share": [f"{share}%" for share in range(10, 22)]}))
    npl.predict(path, x="quarter", y="share", horizon=2, out="out.csv")
    found = pd.read_csv("out.csv")
    assert found.quarter.tolist() == ["2024-Q1", "2024-Q2"] and found.share_mean.tolist() == approx([22, 23], abs=0.2)
