from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import np_lightning as npl
from np_lightning.data import TableDataModule
from np_lightning.data.table_split import MIN_HELD_OUT, sides_by_name
from np_lightning.errors import OutsideTraining
from tests.helpers import FIXTURES, QUICK, SMALL_TRANSFORMER, board_of, fit_args, record_of

COLUMNS = {"task": "plant", "x": "time", "y": "height"}
FLAGS = ["--data.path=table.csv", *(f"--data.{key}={name}" for key, name in COLUMNS.items())]


@pytest.fixture(autouse=True)
def table():
    """Lines with a random offset of std 300 and noise of std 10, timed in seconds since 1970."""
    rng = np.random.default_rng(0)
    rows = [
        (f"p{plant}", plant // 4, 1.7e9 + 10 * step, 5e4 + offset + 20 * step + rng.normal(0, 10))
        for plant, offset in enumerate(rng.normal(0, 300, 80))
        for step in range(2 + plant % 9)
    ]
    table = pd.DataFrame(rows, columns=["plant", "field", "time", "height"])
    table.to_csv("table.csv", index=False)
    return table


def loaded(**settings):
    data = TableDataModule("table.csv", **COLUMNS | settings)
    data.setup()
    return data


def test_groups_never_straddle_two_sets(table):
    field_of = dict(zip(table.height.round(4), table.field, strict=True))
    curves = loaded(split_by="field").curves
    fields = [{field_of[curve[0, 1].round(4)] for curve in split} for split in curves.values()]
    assert sum(map(len, fields)) == len(set.union(*fields)) == 20 and all(fields)
    data = loaded(split_by="field", split="shuffled")
    assert [len(each) for each in data.curves.values()] == [56, 12, 12]
    assert len(set(data.origins("test", 0))) == 3 and data.origin_name == "groups"


def test_a_curve_keeps_its_set_as_the_table_grows_and_a_change_is_noticed(table):
    whole = loaded()
    assert [len(each) for each in whole.curves.values()] == pytest.approx([56, 12, 12], abs=7)
    for count in (79, 30):
        table[table.plant.isin(table.plant.unique()[-count:])].to_csv("table.csv", index=False)
        part = loaded()
        assert part.content_digest() != whole.content_digest()
        for side in ("train", "val", "test") if count > 40 else ("train",):  # a small table's other sets may borrow
            assert set(part.task_hashes(side)) <= set(whole.task_hashes(side))
    table[table.plant.isin(["p1", "p2", "p3"])].to_csv("table.csv", index=False)
    assert [len(each) for each in loaded().curves.values()] == [1, 1, 1]


def test_a_small_table_tests_on_its_share_whatever_the_names():
    least = {1: [], MIN_HELD_OUT: []}
    for prefix, floor in product(range(100), least):
        sides = list(sides_by_name([(f"{prefix}-{index}",) for index in range(40)], 0.15, floor).values())
        least[floor].append(min(sides.count("test"), sides.count("val")))
    assert min(least[1]) <= 2 and min(least[MIN_HELD_OUT]) == 6


def test_a_prefix_comes_before_its_targets():
    batch = loaded(context="prefix").batch("train", 0)
    last_seen = batch.xc[..., 0].where(batch.context_mask, -torch.inf).amax(dim=1)
    assert (last_seen < batch.xt[..., 0].where(batch.target_mask, torch.inf).amin(dim=1)).all()
    assert batch.target_mask.any(dim=1).all()


def test_row_order_changes_nothing_and_unusable_rows_are_counted(table):
    clean = loaded()
    extra = pd.DataFrame({"plant": ["p1", "lonely"], "time": [5, 5], "height": [None, 1]})
    pd.concat([table, extra]).sample(frac=1, random_state=0).to_csv("table.csv", index=False)
    messy = loaded()
    np.testing.assert_equal(messy.curves, clean.curves)
    assert messy.content_digest() == clean.content_digest()
    assert messy.contents.left_out == {"rows with missing values": 1, "tasks with one row": 1}


@pytest.mark.slow
def test_a_run_keeps_its_best_weights_and_predicts_in_the_users_units(cli, refusal, table, monkeypatch):
    hooks = ["--import", FIXTURES / "hooks.py", "--trainer.callbacks+=hooks.Saboteur"]
    command = fit_args(
        "table",
        30,
        "run",
        *FLAGS,
        *hooks,
        "--trainer.val_check_interval=10",
    )
    with monkeypatch.context() as patch:
        patch.setenv("SABOTAGE", "SIGTERM@20")
        refusal(*command)
    assert "untrained default" in cli(*command)
    record, validated = record_of("run"), board_of("run").Scalars("val/log_likelihood")
    assert [event.step for event in validated] == list(range(10, 31, 10))
    assert record["run"]["best_step"] == max(validated, key=lambda event: event.value).step
    cli("test", "--ckpt_path=run", "--out=again/result.json", *QUICK)
    assert record_of("again")["scores"] == record["scores"]

    plant = table[table.plant == "p8"]
    x, y = (torch.tensor(plant[name].to_numpy()).view(1, -1, 1) for name in ("time", "height"))
    predict = npl.load("run").requires_grad_(False).condition(x, y)
    assert (predict(x).mean - y).abs().max() < 200
    first, step = predict(x[:, :1]), 0.1  # the density is the slope of the distribution function, in the same units
    slope = (first.cdf(y[:, :1] + step) - first.cdf(y[:, :1] - step)) / (2 * step)
    assert first.log_prob(y[:, :1]).exp().item() == pytest.approx(slope.item(), rel=0.01)
    with pytest.warns(OutsideTraining):
        predict(x + 1000)
    plant.to_csv("one.csv", index=False)
    cli("predict", "--model=run", "--context=one.csv", "--targets=one.csv", "--out=out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").height_mean, predict(x).mean.flatten(), rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [["--init=kernel"], ["--model=BNP", "--model.width=16"], ["--model=TNPA", *SMALL_TRANSFORMER]]
)
def test_other_models_and_shipped_weights_train_on_a_table(cli, table, model):
    table[:100].assign(constant=1).to_csv("table.csv", index=False)
    cli(
        "fit",
        "--config=table",
        *FLAGS,
        "--data.x=time,constant",
        "--trainer.max_steps=2",
        "--run_dir=run",
        *model,
        *QUICK,
    )
    record = record_of("run")
    assert np.isfinite(record["scores"]["test"]["log_likelihood"])
    assert record["settings"].get("model.class_path") in (None, record["model"]["class_path"])
    x = torch.tensor([[[1.7e9, 1], [1.7e9 + 30, 1]]], dtype=torch.float64)
    assert (npl.load("run").sample_functions(x, torch.tensor([[[5e4], [5.01e4]]]), x) - 5e4).abs().max() < 5e3


def test_too_few_tasks_point_to_predict(refusal, table):
    table[table.plant == "p8"].to_csv("table.csv", index=False)
    assert "np-lightning predict" in refusal("fit", "--config=table", *FLAGS)
    assert not Path("runs/table/seed0/result.json").exists()
