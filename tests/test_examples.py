"""The scripts in examples/, with their loops cut short."""

import ast
import re
import sys
from pathlib import Path
from types import ModuleType

import matplotlib
import pytest
import torch
from matplotlib import pyplot

from np_lightning.models import ISANP
from np_lightning.storage.checkpoints import write_checkpoint
from np_lightning.storage.restoring import checkpoint_of
from tests.helpers import REPOSITORY, small

pytestmark = pytest.mark.slow

EXAMPLES = REPOSITORY / "examples"


@pytest.fixture
def example(monkeypatch):
    """Runs a script with other values for its constants, and gives it as a module."""
    matplotlib.use("agg")

    def run(name, **constants):
        code = (EXAMPLES / f"{name}.py").read_text(encoding="utf-8")
        for constant, value in constants.items():
            code, count = re.subn(rf"^{constant} = .*", f"{constant} = {value}", code, flags=re.MULTILINE)
            assert count == 1
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        exec(code, vars(module))
        return module

    yield run
    pyplot.close("all")


def test_forecast(example):
    done = example("forecast")
    assert done.rmse < done.naive_rmse and done.inside.sum() >= 9 and Path("forecast.png").exists()


def test_netcdf_map(example):
    xarray = pytest.importorskip("xarray")
    done, written = example("netcdf_map"), xarray.load_dataset("sst_filled.nc")
    assert done.rmse < 0.25 and written.sst_mean.notnull().all() and written.sizes == done.field.sizes
    assert ((written.sst_std > 0) == written.sst.isnull()).all() and Path("sst.png").exists()


def test_two_objectives(example):
    pytest.importorskip("botorch")
    done = example("two_objectives", ROUNDS=2)
    proposed = done.Y[done.FIRST_POINTS :]
    assert (proposed[:, 2] < 0.05).all() and Path("front.png").exists()
    assert all(any((point[:2] == best).all() for best in done.front) for point in proposed[proposed[:, 2] <= 0])


def test_own_model(example):
    done = example("own_model", STEPS=2)
    assert done.run.record["run"]["steps"] == 2 and done.prediction.mean.shape == (1, 2, 1)


@pytest.mark.filterwarnings("ignore:CNP.encode does not read")
def test_second_context(example):
    done = example("second_context", STEPS=2)
    other = done.run.model.condition(
        done.batch.xc, done.batch.yc, x2=done.batch.extras["x2"], y2=-done.batch.extras["y2"]
    )
    assert (other(done.batch.xt).mean != done.prediction.mean).any() and len(done.scores) == 2


def test_optuna_search(example):
    pytest.importorskip("optuna")
    done = example("optuna_search", TRIALS=2, STEPS=2, BATCHES=1)
    assert list(done.trials.kind) == ["validate"] * 2 and set(done.trials.split) == {"val"}
    best = done.trials.loc[done.trials.log_likelihood.idxmax()]
    assert best["recipe.lr"] == done.study.best_params["recipe.lr"] == done.run.record["settings"]["recipe.lr"]


def test_onnx_predict(example, cli):
    pytest.importorskip("onnxruntime")
    model = small(ISANP, num_latents=2, num_layers=1, embedding_depth=1).requires_grad_(False)
    write_checkpoint(checkpoint_of(model), Path("small.ckpt"))
    assert "take float32" in cli("export", "--ckpt_path=small.ckpt", "--format=onnx", "--out=onnx")
    done = example("onnx_predict")
    xc, xt = torch.from_numpy(done.xc), torch.from_numpy(done.xt)
    expected = model.condition(xc, 0.5 * (2 * xc).sin())(xt)
    assert (done.mean.item(), done.std.item()) == pytest.approx(
        (expected.mean.item(), expected.stddev.item()), abs=1e-5
    )


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda script: script.name)
def test_an_example_is_listed_and_has_a_test_and_imports_only_documented_names(script):
    manual = "".join(page.read_text(encoding="utf-8") for page in (REPOSITORY / "docs").glob("*.md"))
    assert f"examples/{script.name}" in manual and f"test_{script.stem}" in globals()
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("np_lightning"):
            assert node.module in manual and all(each.name in manual for each in node.names)
