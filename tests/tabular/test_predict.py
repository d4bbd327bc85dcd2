"""Predictions from the shell and from Python, and the warnings that say where a doubt lies."""

import inspect
import pydoc
import re

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import np_lightning as npl
from np_lightning.errors import OutsideTraining
from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.models import LocalISANP

XY = ("--x=x", "--y=y")


def lines(xs, ys, separator=","):
    return "".join(f"{x}{separator}{y}\n" for x, y in [("x", "y"), *zip(xs, ys, strict=True)])


@pytest.fixture
def shops():
    months = pd.date_range("2023-01-01", periods=8, freq="MS").strftime("%F")
    table = pd.DataFrame({"shop": np.repeat([1, 2], 8), "month": np.tile(months, 2), "sales": np.sqrt(np.arange(16))})
    return table.assign(open=np.resize(["yes", "no"], 16), kind=np.resize(["a", "b", "c"], 16), staff=np.arange(16) % 5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("predict", {"task": "shop", "x": "month", "horizon": 2}),
        ("predict", {"x": "month,open,kind", "grid": 2, "missing": 2}),
        ("suggest", {"x": "staff,kind", "maximize": True, "count": 2, "bounds": "staff=0:9"}),
    ],
)
def test_the_shell_a_path_and_a_frame_agree(on_table, shops, command, options):
    flags = [f"--{name}={value}" for name, value in options.items()]
    written = on_table(shops, "--y=sales", *flags, command=command).table
    for context in ("context.csv", pd.read_csv("context.csv")):
        returned = getattr(npl, command)(context, y="sales", out="again.csv", **options)
        pd.testing.assert_frame_equal(pd.read_csv("again.csv"), written)
        assert list(returned) == list(written) and returned.sales_upper.tolist() == approx(written.sales_upper.tolist())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The context never has")
def test_a_frame_of_targets_keeps_its_index_and_the_regressor_agrees(shops):
    targets, inputs = (
        shops.iloc[[5, 5, 2]].assign(month="2023-09-01", kind=["a", "new", "C"]),
        ["month", "open", "kind"],
    )
    state = torch.get_rng_state()
    found = npl.predict(shops, x=inputs, y="sales", targets=targets)
    assert found.index.tolist() == [5, 5, 2] and found.month.dt.month.tolist() == [9] * 3
    assert torch.equal(torch.get_rng_state(), state)
    regressor = NPRegressor().fit(shops[inputs], shops.sales)
    np.testing.assert_allclose(regressor.predict(targets[inputs], return_std=True), [found.sales_mean, found.sales_std])


@pytest.mark.slow
def test_check_returns_the_scores_that_the_command_prints(cli, shops):
    shops[:8].to_csv("shops.csv")
    scores = npl.check(shops[:8], x="month", y="sales").set_index("method")
    assert list(scores) == ["output", "held_out", "rmse", "coverage"] and scores.rmse.idxmax() == "the mean"
    printed = cli("predict", "--context=shops.csv", "--x=month", "--y=sales", "--check")
    assert all(f"{rmse:.4g}" in printed for rmse in scores.rmse)


def test_help_shows_each_functions_options():
    for function in (npl.predict, npl.suggest):
        assert [name for name in inspect.signature(function).parameters if f" {name}: " not in function.__doc__] == []
    assert re.search(r"suggest\(\s*context", pydoc.plain(pydoc.render_doc(npl)))  # Python 3.13 wraps a long signature


def test_a_mixtures_interval_comes_from_its_own_quantiles():
    model, x = LocalISANP(num_components=3).requires_grad_(False), torch.tensor([[[0.0], [1.0]]])
    found = npl.predict(pd.DataFrame({"x": [0, 1], "y": [0, 1.0]}), x="x", y="y", grid=2, model=model)
    shares = [model.condition(x, x)(x).cdf(torch.tensor(found[end]).view(1, 2, 1)) for end in ("y_lower", "y_upper")]
    assert torch.cat(shares).flatten().tolist() == approx([0.05, 0.05, 0.95, 0.95], abs=1e-5)


def test_a_model_itself_warns_of_data_unlike_its_training():
    with pytest.warns(OutsideTraining, match="outputs within ±4"):
        NPRegressor("isanp-gp").fit([[0.0], [1.0]], [67, 2])
    painter, pixels = LocalISANP(dim_x=2), torch.rand(1, 9, 2)
    painter.trained_on = {"class_path": "np_lightning.data.EMNISTDataModule", "init_args": {}}
    with pytest.warns(OutsideTraining, match="outputs within ±0.5"):
        painter.condition(pixels, pixels[..., :1])


def test_a_log_scale_keeps_the_interval_positive(on_table):
    x = np.geomspace(1, 1e4, 9)
    content = lines(x, 5 / x * np.random.default_rng(0).lognormal(0, 0.05, 9))
    table = on_table(content, *XY, "--grid=5", "--log=x,y").table
    assert table.x.tolist() == approx(x[::2]) and table.y_mean.tolist() == approx(5 / x[::2], rel=0.1)
    assert (table.y_lower > 0).all() and (table.y_lower < table.y_mean).all() and (table.y_mean < table.y_upper).all()
    assert "line 11 has 0 in the column 'y'" in on_table(content + "3,0\n", *XY, "--grid=5", "--log=y").error


def test_a_warning_names_its_task_column_or_line(on_table):
    rows = [f"{t},{x},20,{y}" for x in range(12) for t, y in (("a", x if x != 4 else 4444), ("b", 5))]
    content, targets = "\n".join(["t,x,temp,y", *rows]), "t,x,temp\na,1,90\nb,99,20\n"
    found = on_table(content, "--task=t", "--x=x,temp", "--y=y", targets=targets).warnings
    for cause, place in [
        ("no input explains", "task 'a', column 'y', line 10"),
        ("do not vary", "task 'b', column 'y'"),
        ("one value in the context", "task 'a', column 'temp'"),
        ("outside the context's range", "task 'b', column 'x'"),
    ]:
        assert [line.partition(" See ")[2] for line in found.splitlines() if cause in line] == [f"{place}."]


@pytest.mark.slow
@pytest.mark.parametrize(("model", "columns"), [("gp-1d", ["x", "y"]), ("gp-1d-lattice", ["y"])])
def test_a_benchmarks_model_warns_of_data_on_another_scale(on_table, model, columns):
    found = on_table(lines([10, 11, 12], [30, 40, 50]), *XY, "--grid=2", f"--model={model}").warnings
    assert [name for name in "xy" if f"column '{name}'" in found] == columns
    assert not on_table(lines([-1, 0, 1], [0.3, 0.4, 0.5]), *XY, "--grid=2", f"--model={model}").warnings


@pytest.mark.slow
def test_batches_of_tasks_give_what_each_gives_alone(on_table):
    rng = np.random.default_rng(0)
    table = pd.concat(pd.DataFrame({"t": n, "x": rng.random(n), "y": rng.random(n)}) for n in (1, 2, 4, 5, 7, 40))
    together = on_table(table, "--task=t", *XY, targets=table).table
    for n, part in table.groupby("t"):
        alone = on_table(part, *XY, targets=part).table
        np.testing.assert_allclose(together[together.t == n], alone, rtol=1e-4, atol=1e-6)


def test_too_many_rows_for_a_sheet_are_refused_before_the_model_runs(monkeypatch):
    monkeypatch.setattr("np_lightning.tables.writing.MAX_SHEET_ROWS", 10)
    monkeypatch.setattr("np_lightning.tabular.predictor.Predictor.predict", lambda *args: pytest.fail("It predicted."))
    with pytest.raises(npl.errors.UsageError, match="A sheet holds 10 rows"):
        npl.predict(pd.DataFrame({"x": [0, 1, 3], "y": [0, 1, 2.5]}), x="x", y="y", grid=20, out="out.xlsx")
