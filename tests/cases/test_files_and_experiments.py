"""Files as people save them, and proposals that waste no experiment, on the tables in ../shared/cases."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from np_lightning.errors import FileWarning, OutsideTraining
from np_lightning.integrations.sklearn import NPRegressor
from tests.helpers import SHARED_DATA

CASES = SHARED_DATA.parent / "cases"
pytestmark = [
    pytest.mark.skipif(not CASES.is_dir(), reason="the shared tables are absent"),
    pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining"),
]


def file(case, name="data.csv"):
    return next(CASES.glob(f"*-{case}")) / name


def test_the_search_goes_on_from_the_one_good_run():
    first = npl.suggest(file("best-run-dropped"), x="temp,ph", y="yield", maximize=True, count=4).iloc[0]
    assert abs(first.temp - 85) <= 8 and abs(first.ph - 7.6) <= 0.7 and first.yield_mean > 30
    found = npl.suggest(file("best-run-dropped", "ligands.csv"), x="ligand,temp", y="yield", maximize=True, count=4)
    assert (found.ligand == "D").all() and found.yield_mean[0] == approx(65, abs=3)


def test_no_proposal_lies_beside_a_failed_run():
    found = npl.suggest(file("failed-run"), x="a,b", y="cost", minimize=True, count=3)
    assert ((found[["a", "b"]] - [0.95, 0.9]).abs().max(axis=1) > 0.1).all()


def test_yes_is_one_in_an_output():
    words = pd.read_csv(file("rare-failures", "words.csv"))
    found, numbers = (
        npl.predict(context, x="batch", y="cracked", grid=5)
        for context in (file("rare-failures", "words.csv"), words.assign(cracked=1 * (words.cracked == "yes")))
    )
    pd.testing.assert_frame_equal(found, numbers)


def test_a_mixture_adds_up():
    found = npl.suggest(file("mixture"), x="resin,filler,solvent", y="strength", maximize=True, count=4)
    assert (found.resin + found.filler + found.solvent).tolist() == [100] * 4


def test_runs_under_way_are_part_of_the_batch():
    table, found = (
        pd.read_csv(file("pending-runs")),
        npl.suggest(file("pending-runs"), x="temp,time", y="yield", maximize=True, count=3),
    )
    pending, span = table[table["yield"].isna()].to_numpy()[:, :2], np.ptp(table[["temp", "time"]].to_numpy(), axis=0)
    assert (np.abs(found[["temp", "time"]].to_numpy()[:, None] - pending) / span).max(axis=-1).min() > 0.05


def test_a_label_in_another_case_is_that_label_and_a_new_one_spans_them_all():
    context, options = file("label-case"), {"x": "heat,solvent", "y": "y"}
    assert npl.predict(context, targets=file("label-case", "targets.csv"), **options).y_mean[1] == approx(78, abs=2)
    with pytest.warns(OutsideTraining, match="never has 'Toluene'"):
        new = npl.predict(context, targets=pd.DataFrame({"heat": [60], "solvent": "Toluene"}), **options)
    assert new.y_std[0] == approx(10, abs=2)


def test_summary_rows_are_named_and_left_out():
    with pytest.warns(FileWarning, match="'Mean' on line 12, 'SD' on line 13"):
        found = npl.predict(file("summary-rows"), x="temp", y="mass", targets=file("summary-rows", "targets.csv"))
    assert found.set_index("temp").mass_mean[[20, 18]].tolist() == approx([260, 254], abs=5)
    assert found.mass_std.max() < 6


def test_an_input_that_spans_decades_is_searched_on_that_scale():
    doses = npl.suggest(file("wide-range-input", "doses.csv"), x="dose", y="growth", maximize=True, count=2).dose
    assert 0.15 <= doses[0] <= 0.6
    rates = npl.suggest(file("wide-range-input"), x="lr,depth", y="loss", minimize=True, count=4).lr
    assert rates.between(2e-5, 2e-4).all()


def test_a_workbook_in_and_out():
    npl.predict(file("workbook", "data.xlsx"), x="day", y="height", grid=3, out="out.xlsx")
    assert pd.read_excel("out.xlsx").height_mean.tolist() == approx([0, 9, 18], abs=0.3)


def test_the_regressor_reads_dates_in_text():
    table, month = pd.read_csv(file("dates-as-text")), pd.DataFrame({"month": ["2024-01-01"]})
    expected = npl.predict(file("dates-as-text"), x="month", y="sales", targets=month).sales_mean[0]
    assert NPRegressor().fit(table[["month"]], table.sales).predict(month)[0] == approx(expected)
    assert expected == approx(162.7, abs=3)


def test_quarters_and_percentages():
    npl.predict(file("quarters-and-percents"), x="quarter", y="share", horizon=2, out="out.csv")
    found = pd.read_csv("out.csv")
    assert found.quarter.tolist() == ["2024-Q1", "2024-Q2"] and found.share_mean.tolist() == approx([22, 23], abs=0.2)
