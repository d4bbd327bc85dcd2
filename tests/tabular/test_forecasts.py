"""Forecasts, checks and pictures."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import np_lightning as npl
from np_lightning.models.weights import shared_model
from np_lightning.tables.reading import Dialect
from np_lightning.tables.stated import Stated
from np_lightning.tables.steps import schedule_of
from np_lightning.tabular.context import read_context
from np_lightning.tabular.plot import draw_predictions
from np_lightning.tabular.predictor import Predictor
from tests.helpers import QUICK, SMALL_TRANSFORMER

XY = ("--x=x", "--y=y")


def onward(times, count):
    return schedule_of(times).ahead(count)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["0.1", "0.2", "0.4", "0.5"], ["0.6", "0.7"]),
        (["2024-02-26", "2024-02-27", "2024-02-28"], ["2024-02-29", "2024-03-01"]),
        (["2023-09", "2023-10", "2023-12"], ["2024-01-01", "2024-02-01"]),
        (["2023-09-30", "2023-10-31", "2023-11-30"], ["2023-12-31", "2024-01-31"]),
        (["2019-07-01", "2020-07-01", "2021-07-01"], ["2022-07-01", "2023-07-01"]),
        (pd.bdate_range("2025-03-03", periods=9).strftime("%F"), ["2025-03-14", "2025-03-17"]),
        (
            ["2025-01-01T00:00:00.998", "2025-01-01T00:00:00.999"],
            ["2025-01-01T00:00:01.000", "2025-01-01T00:00:01.001"],
        ),
        (
            ["2025-02-01T00:00+01:00", "2025-03-01T00:00+01:00", "2025-04-01T00:00+02:00"],
            ["2025-05-01T00:00:00+02:00", "2025-06-01T00:00:00+02:00"],
        ),
    ],
)
def test_a_horizon_continues_by_the_series_own_steps(on_table, times, expected):
    table = on_table(pd.DataFrame({"x": times, "y": range(len(times))}), *XY, "--horizon=2").table
    assert table.x.astype(str).tolist() == expected


HOURS = pd.date_range("2024-03-04", periods=3 * 168, freq="h")  # from a Monday
DAYS = pd.date_range("2024-03-04", periods=27)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (HOURS[HOURS.hour.isin(range(9, 18))], ["Mon 09:00", "Mon 10:00", "Mon 11:00"]),
        (HOURS[HOURS.hour.isin([8, 12, 18])][:-1], ["Sun 18:00", "Mon 08:00", "Mon 12:00"]),
        (HOURS[HOURS.hour.isin([9, 10]) & (HOURS.day_of_week < 5)], ["Mon 09:00", "Mon 10:00", "Tue 09:00"]),
        (HOURS[HOURS.day_of_week * 24 + HOURS.hour < 132][:-1], ["Sat 11:00", "Mon 00:00", "Mon 01:00"]),
        (DAYS[DAYS.day_of_week < 6], ["Mon 00:00", "Tue 00:00", "Wed 00:00"]),
        (DAYS[DAYS.day_of_week < 6].tz_localize("Europe/Berlin"), ["Mon 00:00", "Tue 00:00", "Wed 00:00"]),
        (DAYS[:9].delete(2), ["Wed 00:00", "Thu 00:00", "Fri 00:00"]),
    ],
)
def test_a_horizon_keeps_opening_hours(times, expected):
    assert onward(pd.Series(times), 3).dt.strftime("%a %H:%M").tolist() == expected


def test_gaps_at_random_are_no_opening_hours():
    rng = np.random.default_rng(0)
    for share in (0.02, 0.1, 0.3):
        ahead = onward(pd.Series(HOURS[rng.random(len(HOURS)) > share]), 200)
        assert (ahead.diff()[1:] == pd.Timedelta(hours=1)).all()


@pytest.mark.slow
def test_each_task_has_its_own_horizon(on_table):
    content = "t,x,y\na,1,1\na,2,2\na,3,3\nb,10,0\nb,20,5\nb,30,10\n"
    table = on_table(content, "--task=t", *XY, "--horizon=1", "--plot=out.png").table
    assert table.x.tolist() == [4, 40] and table.y_mean.tolist() == approx([4, 15], rel=0.15)
    assert on_table(content + "c,7,1\n", "--task=t", *XY, "--horizon=1").table.x.tolist() == [4, 40, 8]
    assert "--step" in on_table("t,x,y\na,1,1\nb,1,2\n", "--task=t", *XY, "--horizon=1").error


def scores_in(text):
    return {
        name: (float(error), int(share)) for name, error, share in re.findall(r"  (\w[\w ]+?) +([\d.]+) +(\d+)%", text)
    }


@pytest.mark.slow
def test_a_check_holds_out_and_says_who_did_better(on_table, cli):
    x, noise = np.arange(40.0), np.random.default_rng(0).normal(0, 0.1, 40)
    on_table(pd.DataFrame({"x": np.tile(x, 2), "y": np.tile(np.sin(x / 3) + noise, 2)}), *XY, "--grid=2")
    printed = cli("predict", "--context=context.csv", *XY, "--check", "--plot=check.png")
    scores = scores_in(printed)
    assert scores["this model"][0] == approx(0.1, abs=0.03) and scores["the mean"][0] == approx(0.71, abs=0.06)
    assert all(share >= 80 for _, share in scores.values()) and "below that of" in printed
    found = on_table(pd.DataFrame({"x": x, "y": 2 * x + noise}), *XY, "--horizon=5", "--check").out
    assert (
        scores_in(found)["a straight line"][0] == approx(noise[25:].std(), abs=0.01)
        and "no better here than a straight" in found
    )
    assert scores_in(found)["the mean"][0] > 30 and "15 held-out" in found


@pytest.mark.parametrize("x", [pd.date_range("2024-03-04", periods=56), np.arange(56)], ids=["dates", "numbers"])
def test_a_forecast_is_checked_beside_the_last_value_and_the_last_cycle(x):
    y = np.tile([0, 1, 2, 3, 9, 30, -20], 8) + np.random.default_rng(0).normal(0, 1, 56)
    scores = npl.check(pd.DataFrame({"x": x, "y": y}), x="x", y="y", horizon=7)
    rmse, weeks = scores.set_index("method").rmse, y.reshape(8, 7)
    assert rmse["the last cycle"] == approx(np.sqrt(np.square(weeks[5:] - weeks[4:7]).mean()))
    assert rmse["the last value"] == approx(np.sqrt(np.square(weeks[5:] - weeks[4:7, -1:]).mean()))
    assert rmse["this model"] < rmse["the last cycle"] and "the last cycle." in scores.attrs["summary"]


def test_a_picture_shows_each_input_with_the_others_held_at_stated_values():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (31, 3)), columns=list("abc"))
    model, table = shared_model("kernel"), table.assign(y=table.a - 7 * table.c)
    panels = draw_predictions(
        Predictor(model, read_context(table, model, Dialect(), Stated(x="a,b,c", y="y"))), 0.9
    ).axes
    assert [axes.get_xlabel() for axes in panels] == list("abc")
    assert panels[2].get_title() == f"at a={table.a.median():g}, b={table.b.median():g}"
    c, mean = panels[2].lines[0].get_data()
    assert mean == approx(table.a.median() - 7 * c, abs=0.3)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::np_lightning.errors.OutsideTraining")
def test_a_forecasting_run_counts_its_curves_gives_a_verdict_and_warns_inside_a_context(cli, on_table):
    rng = np.random.default_rng(0)
    table = pd.concat(pd.DataFrame({"t": n, "x": range(8), "y": n + np.arange(8) + rng.random(8)}) for n in range(14))
    table.to_csv("curves.csv", index=False)
    data = ("--data.path=curves.csv", "--data.task=t", "--data.x=x", "--data.y=y", "--data.context=prefix")
    printed = cli(
        "fit",
        "--config=table",
        "--run_dir=run-🌱",
        "--trainer.max_steps=1",
        "--data.split=shuffled",
        "--model=LocalISANP",
        *data,
        *SMALL_TRANSFORMER,
        *QUICK,
    )
    assert "2 curves, in 48 splits" in printed
    verdicts = printed[printed.index("\nVerdict") :].split("\nVerdict: ")
    assert verdicts[1].startswith("the untrained default did better")
    assert "only forecasts" in on_table(table[:4], "--model=run-🌱", "--grid=3").warnings
    assert not on_table(table[:4], "--model=run-🌱", "--horizon=2").warnings
