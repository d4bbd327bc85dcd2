"""A table whose tasks are dates, and whose inputs are stations."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import np_lightning as npl
from np_lightning.data import TableDataModule
from np_lightning.errors import UsageError
from np_lightning.settings.plan import make_plan
from tests.helpers import QUICK, record_of

pytestmark = pytest.mark.slow

COLUMNS = {"task": "date", "x": "east,north", "y": "value"}
FIT = ["fit", "--config=table", "--data.path=table.csv", *(f"--data.{key}={name}" for key, name in COLUMNS.items())]


@pytest.fixture(autouse=True)
def table():
    """A value's whole part is its day, to which each of 14 stations adds its own offset."""
    rng = np.random.default_rng(0)
    stations = pd.DataFrame(rng.uniform(0, 1, (14, 3)), columns=["east", "north", "offset"])
    table = pd.DataFrame({"date": pd.date_range("2023-12-12", periods=40), "day": range(40)}).merge(
        stations, how="cross"
    )
    table["value"] = table.day + table.offset
    table.to_csv("table.csv", index=False)
    return table


def loaded(**settings):
    data = TableDataModule("table.csv", **COLUMNS | settings)
    data.setup()
    return data


def days_in(data, stream):
    return sorted(int(curve[0, -1]) for curve in data.curves[stream])


def places_in(data, stream, part):
    batches = [data.batch(stream, index) for index in range(4)]
    points = [b.xc[b.context_mask] if part == "context" else b.xt[b.target_mask] for b in batches]
    return set(map(tuple, torch.cat(points).tolist()))


def test_the_test_is_the_latest_dates_however_they_are_written(table):
    expected = [list(range(28)), list(range(28, 34)), list(range(34, 40))]
    worded = ("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a %d %B %Y %H:%M")
    spellings = dict.fromkeys(("%Y-%m-%d", "%Y%m%d", "%m/%d/%y", "%d.%m.%Y", *worded)) | {"%d/%m/%Y": "%d/%m/%Y"}
    for pattern, given in spellings.items():
        table.assign(date=table.date.dt.strftime(pattern)).to_csv("table.csv", index=False)
        data = loaded(date_format=given)
        assert [days_in(data, stream) for stream in ("train", "val", "test")] == expected, pattern
        assert data.source()["held_out"] == {"from": "2024-01-15", "places": 2}
    as_released = loaded(split_version=1), loaded(split="by_name", split_version=1)
    assert days_in(as_released[0], "test") == days_in(as_released[1], "test") != expected[2]


def test_dates_whose_order_is_in_doubt_are_refused_and_other_labels_are_not(table):
    table.assign(date=[f"{1 + day % 10}/{1 + day // 10}/2024" for day in table.day]).to_csv("table.csv", index=False)
    with pytest.raises(UsageError, match="first or second.*--data.date_format"):
        loaded()
    for label in ("lot 12-{}", "{} March St", "45-{}-99"):
        table.assign(date=table.day.map(label.format)).to_csv("table.csv", index=False)
        assert "from" not in loaded().source()["held_out"]


def test_a_workbooks_sheet_can_be_named(table):
    with pd.ExcelWriter("book.xlsx") as book:
        table[table.day < 20].to_excel(book, sheet_name="early", index=False)
        table[table.day >= 20].to_excel(book, sheet_name="2024", index=False)
    flags = [*FIT[2:], "--data.path=book.xlsx", "--data.sheet", "2024"]
    data = make_plan("table", flags, None, None, None).data
    data.setup()
    assert days_in(data, "train")[0] == 20 and days_in(data, "test")[-1] == 39


def test_new_places_are_only_ever_targets_of_their_own_test():
    data = loaded()
    new = places_in(data, "new_places", "targets")
    others = places_in(data, "new_places", "context")
    for stream in ("train", "val", "test"):
        others |= places_in(data, stream, "context") | places_in(data, stream, "targets")
    assert (len(new), len(others)) == (2, 12) and not new & others
    assert set(map(tuple, data.survey().recurring.tolist())) == others
    assert places_in(data.on_all_rows(), "train", "targets") == new | others
    assert data.test_splits == ("test", "new_places")
    for settings in ({"new_places": False}, {"context": "prefix"}, {"x": "east"}):
        assert loaded(**settings).test_splits == ("test",)


def test_a_run_is_scored_on_what_it_never_saw_and_then_learns_that_too(cli, refusal, table):
    printed = cli(*FIT, "--trainer.max_steps=4", "--trainer.val_check_interval=4", "--run_dir=run", *QUICK)
    assert "  gaps " in printed and "  new places " in printed and printed.count("  untrained default") == 2
    assert [int(npl.load(name).known.count) for name in ("run/best.ckpt", "run")] == [12, 14]
    cli("test", "--ckpt_path=run", "--out=again/result.json", *QUICK)
    assert record_of("again")["scores"] == record_of("run")["scores"]
    shutil.copy("run/final.ckpt", "copy.ckpt")
    assert "trained on every row" in refusal("test", "--ckpt_path=copy.ckpt")
    table.to_csv("copy.csv", index=False)
    table[table.day < 39].to_csv("most.csv", index=False)
    released = torch.load("copy.ckpt")
    del released["np_lightning"]["trained_tasks"]
    torch.save(released, "released.ckpt")
    for weights, file in [("copy.ckpt", "copy.csv"), ("copy.ckpt", "most.csv"), ("released.ckpt", "most.csv")]:
        assert "trained on every row" in refusal("test", f"--ckpt_path={weights}", f"--data.path={file}")
    assert "tasks that it trained on" in refusal("test", "--ckpt_path=run", "--data.split=by_name")
    table.assign(value=-table.value).to_csv("other.csv", index=False)
    assert "never saw" not in cli("test", "--ckpt_path=copy.ckpt", "--data.path=other.csv", "--eval_batches=1")
    table[table.day < 30].to_csv("table.csv", index=False)
    assert "tasks that it trained on" in refusal("test", "--ckpt_path=run")
    assert "at most 13" in refusal(*FIT, "--model.max_inputs=13", "--run_dir=run", "--overwrite")
    assert record_of("run")["refit"]["steps"] == 2


@pytest.mark.filterwarnings("ignore")
def test_categories_and_gaps_go_from_training_to_every_command(cli, table):
    table["kind"] = np.resize(["town", "field", "road", "road", "town", "field", "road"], len(table))
    table["other"] = (-table.value).mask(table.index % 3 == 0)
    table.to_csv("table.csv", index=False)
    columns = ["--data.x=east,north,kind", "--data.y=value,other"]
    cli(*FIT, *columns, "--trainer.max_steps=2", "--run_dir=run", *QUICK)
    record, model = record_of("run"), npl.load("run").requires_grad_(False)
    assert record["source"]["left_out"]["rows with missing values"] == 0
    assert all(np.isfinite(each["log_likelihood"]) for each in record["scores"].values())

    # A context that lacks a label, and spells one in another way, is encoded as the training table was.
    day = table[(table.day == 20) & (table.kind != "field")]
    x = np.c_[day.east, day.north, day.kind.to_numpy()[:, None] == np.array(["field", "road", "town"])].astype(float)
    x, y = torch.tensor(x)[None], torch.tensor(day[["value", "other"]].to_numpy())[None]
    result = npl.predict(day.replace({"kind": {"town": "Town"}}), targets=day, model="run")
    np.testing.assert_allclose(result[["value_mean", "other_mean"]], model.condition(x, y)(x).mean[0], rtol=1e-5)

    table[table.kind != "field"].to_csv("fewer.csv", index=False)
    assert "gaps" in cli("test", "--ckpt_path=run", "--data.path=fewer.csv", "--eval_batches=1")


@pytest.mark.filterwarnings("ignore")
def test_check_and_suggest_take_a_run(cli, table):
    cli(*FIT, "--trainer.max_steps=1", "--run_dir=run", *QUICK)
    table[table.day == 20].to_csv("day.csv", index=False)
    assert "value" in cli("predict", "--check", "--model=run", "--context=day.csv")
    assert len(npl.suggest("day.csv", model="run", maximize=True, count=3)) == 3
