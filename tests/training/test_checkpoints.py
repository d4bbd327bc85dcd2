import sys
from pathlib import Path

import pytest
import torch

import np_lightning as npl
from np_lightning.models import CNP, ISANP, NeuralProcess
from np_lightning.storage import checkpoint_format
from tests.helpers import FIRST_RELEASE


def altered(**changes):
    checkpoint = checkpoint_format.read(FIRST_RELEASE)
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
        Path("cut.ckpt").write_bytes((FIRST_RELEASE / "last.ckpt").read_bytes()[:keep])
        assert "truncated" in refusal("test", "--ckpt_path=cut.ckpt")
    torch.save({"state_dict": {}}, "foreign.ckpt")
    assert "another program" in refusal("test", "--ckpt_path=foreign.ckpt")


def test_a_checkpoint_of_other_dimensions(refusal):
    assert "dim_x=1" in refusal("test", "--ckpt_path", FIRST_RELEASE, "--data=DigitsDataModule")
    assert "other dimensions" in refusal("test", "--ckpt_path", FIRST_RELEASE, "--model.width=32")


def test_exported_weights_predict_the_same(cli, refusal):
    cli("export", "--ckpt_path", FIRST_RELEASE, "--out=small.ckpt")
    torch.testing.assert_close(
        npl.load("small.ckpt").state_dict(), npl.load(FIRST_RELEASE).state_dict(), atol=0, rtol=0
    )
    assert Path("small.ckpt").stat().st_size < (FIRST_RELEASE / "last.ckpt").stat().st_size / 3
    assert "exists already" in refusal("export", "--ckpt_path", FIRST_RELEASE, "--out=small.ckpt")


def test_an_export_can_name_another_folder_of_images(cli, refusal):
    cli("export", "--ckpt_path=emnist", "--out=moved.ckpt", "--root=elsewhere")
    assert npl.load("moved.ckpt").trained_on["init_args"]["root"] == "elsewhere"
    assert "this one did not" in refusal("export", "--ckpt_path=gp-1d", "--out=other.ckpt", "--root=elsewhere")


def test_lightnings_loader_keeps_to_its_class_and_takes_a_device():
    assert ISANP.load_from_checkpoint("isanp-gp", map_location="meta").latents.is_meta
    with pytest.raises(ValueError, match="ISANP, not CNP"):
        CNP.load_from_checkpoint("isanp-gp")
    with pytest.raises(ValueError, match="must name a device"):
        ISANP.load_from_checkpoint("isanp-gp", map_location={"cuda:0": "cpu"})
