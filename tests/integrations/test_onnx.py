"""An export takes seconds, so `benchmarks/onnx_export.py` covers the other models."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from np_lightning import models
from np_lightning.errors import UsageError
from np_lightning.storage.units import Units
from tests.fixtures.offsets import WithOffset
from tests.helpers import REPOSITORY, small

onnxruntime = pytest.importorskip("onnxruntime")

from np_lightning.integrations.onnx import export_onnx  # noqa: E402


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_graphs_keep_a_tables_units_and_give_nan_for_bad_input_and_are_checked(monkeypatch):
    model = models.CNP(dim_y=2, width=8, pre_depth=1, post_depth=1, decoder_depth=2).requires_grad_(False)
    model.units = Units([1.7e9], [60.0], [300.0, 0.0], [2.0, 1e-3])
    paths = export_onnx(model, Path("out"))
    condition, query = map(onnxruntime.InferenceSession, paths)
    assert str(REPOSITORY).encode() not in paths[0].read_bytes()

    x = 1.7e9 + 60 * torch.rand(2, 4, 1, dtype=torch.float64)
    y = torch.tensor([300.0, 0.0]) + torch.tensor([2.0, 1e-3]) * torch.rand(2, 4, 2, dtype=torch.float64)
    expected = model.condition(x, y)(x)
    xt, y[1, 0, 0] = x.clone(), torch.nan
    xt[0, 3] = torch.inf
    state = condition.run(None, {"xc": x.numpy(), "yc": y.numpy()})
    given = {each.name: part for each, part in zip(condition.get_outputs(), state, strict=True)}
    mean, std = query.run(["mean", "std"], given | {"xt": xt.numpy()})
    assert (abs(mean - expected.mean.numpy()) / std)[0, :3].max() < 1e-5
    np.testing.assert_allclose(std[0, :3], expected.stddev[0, :3], rtol=1e-5)
    assert np.isnan(mean[1]).all() and np.isnan(std[0, 3]).all()

    with pytest.raises(UsageError, match="condition.onnx exists already"):
        export_onnx(model, Path("out"))
    monkeypatch.setattr("np_lightning.integrations.onnx._traced", lambda _: {p.stem: p.read_bytes() for p in paths})
    model.decoder.first.bias += 0.5
    with pytest.raises(UsageError, match="CNP cannot be exported to ONNX: its graphs answer otherwise for 1 tasks"):
        export_onnx(model, Path("other"))
    assert not Path("other").exists()


@pytest.mark.parametrize(
    ("cls", "reason"),
    [(models.LatticeISANP, "sizes its work"), (models.BNP, "draws at random"), (WithOffset, "further input 'offset'")],
)
def test_a_model_that_cannot_be_exported_is_named(cls, reason):
    with pytest.raises(UsageError, match=f"{cls.__name__} cannot be exported to ONNX: it .*{reason}"):
        export_onnx(small(cls), Path("out"))
    assert not Path("out").exists()


def test_the_command_names_a_model_and_a_missing_extra(refusal, monkeypatch):
    flags = ["export", "--ckpt_path=kernel", "--format=onnx", "--out=out"]
    assert "KernelNP cannot be exported" in refusal(*flags)
    monkeypatch.delitem(sys.modules, "np_lightning.integrations.onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "needs onnxruntime" in (message := refusal(*flags)) and "[onnx]" in message
