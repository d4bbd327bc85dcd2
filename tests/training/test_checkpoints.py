import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

import np_lightning as npl
from np_lightning import checkpoint_format
from np_lightning.models import NeuralProcess
from tests.helpers import FIXTURES, record_of

VERSIONS = range(1, checkpoint_format.FORMAT_VERSION + 1)
CURRENT = FIXTURES / f"format{checkpoint_format.FORMAT_VERSION}"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_run_of_each_format_version_loads_and_continues(cli, version):
    """The folder holds a run that was stopped at step 3 of 6, and the record that it then finished with."""
    shutil.copytree(FIXTURES / f"format{version}", "run")
    expected = json.loads(Path("run/expected.json").read_text())
    x = torch.linspace(-1, 1, 3).view(1, 3, 1)
    model = npl.load("run/last.ckpt")
    assert not model.training
    assert model.condition(x, x.square())(x).mean.flatten().tolist() == pytest.approx(expected["mean"], abs=1e-5)

    assert "Continuing from step 3" in cli("fit", "--config=run/config.yaml")
    finished = record_of("run", "finished.json")["scores"]["rbf"]["log_likelihood"]
    assert record_of("run")["scores"]["rbf"]["log_likelihood"] == pytest.approx(finished, abs=1e-4)
    shutil.copy("run/finished.json", "run/result.json")
    assert f"{finished:.3f}" in cli("fit", "--config=run/config.yaml")


def altered(**changes):
    checkpoint = checkpoint_format.read(CURRENT)
    checkpoint["np_lightning"].update(changes)
    torch.save(checkpoint, "altered.ckpt")
    return "altered.ckpt"


class TouchesAFile:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_pickled_code_is_not_run(refusal):
    path = altered(run=TouchesAFile())
    assert "not an np-lightning checkpoint" in refusal("test", "--ckpt_path", path)
    with pytest.raises(ValueError, match="not an np-lightning checkpoint"):
        NeuralProcess.load_from_checkpoint(path)
    assert not Path("ran").exists()


@pytest.mark.parametrize("section", ["model", "data"])
@pytest.mark.parametrize("class_path", ["planted.Thing", "torch.nn.Identity"])
def test_a_named_class_is_not_imported(refusal, monkeypatch, section, class_path):
    Path("planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(Path.cwd())
    path = altered(**{section: {"class_path": class_path, "init_args": {}}})
    assert "--import" in refusal("test", "--ckpt_path", path)
    assert "planted" not in sys.modules


def test_a_newer_format_asks_for_an_upgrade(refusal):
    assert "Upgrade" in refusal("test", "--ckpt_path", altered(format_version=99))


def test_missing_truncated_and_foreign_checkpoints(refusal):
    assert "no checkpoint at absent.ckpt" in refusal("test", "--ckpt_path=absent.ckpt")
    for keep in (0, 100, 9000):
        Path("cut.ckpt").write_bytes((CURRENT / "last.ckpt").read_bytes()[:keep])
        assert "truncated" in refusal("test", "--ckpt_path=cut.ckpt")
    torch.save({"state_dict": {}}, "foreign.ckpt")
    assert "another program" in refusal("test", "--ckpt_path=foreign.ckpt")


def test_a_checkpoint_of_other_dimensions(refusal):
    assert "dim_x=1" in refusal("test", "--ckpt_path", CURRENT, "--data=DigitsDataModule")
    assert "other dimensions" in refusal("test", "--ckpt_path", CURRENT, "--model.width=32")


def test_exported_weights_predict_the_same(cli, refusal):
    cli("export", "--ckpt_path", CURRENT, "--out=small.ckpt")
    torch.testing.assert_close(npl.load("small.ckpt").state_dict(), npl.load(CURRENT).state_dict(), atol=0, rtol=0)
    assert Path("small.ckpt").stat().st_size < (CURRENT / "last.ckpt").stat().st_size / 3
    assert "exists already" in refusal("export", "--ckpt_path", CURRENT, "--out=small.ckpt")
