import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import torch

import np_lightning as npl
from np_lightning.data import TaskDataModule
from np_lightning.errors import FileWarning, UsageError
from np_lightning.models import CNP, ISANP, NeuralProcess, PooledNP
from np_lightning.storage import checkpoint_format
from np_lightning.storage.restoring import checkpoint_of, restore_data
from tests.helpers import FIRST_RELEASE, THIRD_RELEASE

CHECKPOINT = FIRST_RELEASE / "last.ckpt"


def altered(**changes):
    checkpoint = checkpoint_format.read(CHECKPOINT)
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


@pytest.mark.slow
@pytest.mark.parametrize("section", ["model", "data"])
@pytest.mark.parametrize("class_path", ["planted.Thing", "torch.nn.Identity"])
def test_a_named_class_is_not_imported(refusal, monkeypatch, section, class_path):
    Path("planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(Path.cwd())
    path = altered(**{section: {"class_path": class_path, "init_args": {}}})
    assert "--import" in refusal("test", "--ckpt_path", path)
    assert "planted" not in sys.modules


def with_model(name, **arguments):
    """A checkpoint of under 2 kB."""
    spec = {"class_path": f"np_lightning.models.{name}", "init_args": arguments}
    torch.save({"np_lightning": {"format_version": 1, "model": spec}, "state_dict": {}}, "small.ckpt")
    return "small.ckpt"


@pytest.mark.parametrize(
    "arguments",
    [
        {"likelihood": "planted.Thing"},
        {"likelihood": {"class_path": "planted.Thing"}},
        {"gated": [{"class_path": "x"}]},
    ],
)
def test_a_class_among_the_arguments_is_refused_and_not_imported(monkeypatch, arguments):
    Path("planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(UsageError, match="not an imported Likelihood|names a class"):
        npl.load(with_model("LocalISANP", **arguments))
    assert "planted" not in sys.modules


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ISANP", {"width": 8192}),
        ("TNPD", {"num_layers": 10**9, "width": 4, "feedforward": 1}),
        ("CNP", {"likelihood": "mixture(1000000000)"}),
        ("CNP", {"likelihood": "categorical(1000000000)"}),
        ("StreamISANP", {"dim_x": 2, "num_latents": 10**10}),
        ("LocalISANP", {"dim_x": 10**4, "num_latents": 10**6}),
        ("PooledNP", {"max_inputs": 10**10}),
    ],
)
def test_a_small_checkpoint_of_a_huge_model_is_refused_before_that_is_built(name, arguments):
    with pytest.raises(UsageError, match="far larger than the weights.*8 times those, and 256 MiB and 2,000 tensors"):
        npl.load(with_model(name, **arguments))


def suite_from(checkpoint):
    Path("suite.yaml").write_text(f"tasks: {{gp: {{}}}}\nmodels: {{tuned: {{init: {checkpoint}}}}}")
    return "reproduce", "--suite=suite.yaml", "--dry_run"


@pytest.mark.slow
def test_a_suite_and_a_test_hold_a_checkpoint_to_the_same_rules(refusal, monkeypatch):
    Path("planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(Path.cwd())
    assert "--import" in refusal(*suite_from(altered(model={"class_path": "planted.Thing", "init_args": {}})))
    for arguments, cause in [
        ({"likelihood": {"class_path": "planted.Thing"}}, "names a class"),
        ({"likelihood": "planted.Thing"}, "not an imported Likelihood"),
        ({"width": 8192}, "far larger than the weights"),
    ]:
        path = with_model("ISANP", **arguments)
        assert cause in refusal(*suite_from(path)) and cause in refusal("test", "--ckpt_path", path)
    assert "planted" not in sys.modules


def test_a_checkpoints_data_is_held_to_the_same_rules():
    spec = npl.load("photos").trained_on
    data = restore_data(spec, TaskDataModule, {"batch_size": 3})
    assert (data.size, data.batch_size) == (64, 3)
    for change, cause in [
        ({"size": 10**5, "picture_size": 10**6}, "256 MiB"),
        ({"root": {"class_path": "x"}}, "names"),
    ]:
        with pytest.raises(UsageError, match=cause):
            restore_data(spec | {"init_args": spec["init_args"] | change}, TaskDataModule)


class HugeBytes:
    def __reduce__(self):
        return bytearray, (10**10,)


def test_a_small_file_that_is_huge_once_opened_is_refused():
    nested = [0]
    for _ in range(60):
        nested = [nested, nested]
    for content, cause in [(nested, "huge once"), (torch.zeros(1).expand(10**10), "huge once"), (HugeBytes(), "bytea")]:
        with pytest.raises(UsageError, match=cause):
            npl.load(with_model("CNP", width=content))
    zeros = with_model("CNP", width=torch.zeros(10**5))
    with zipfile.ZipFile(zeros) as plain, zipfile.ZipFile("packed.ckpt", "w", zipfile.ZIP_DEFLATED) as packed:
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))
    with pytest.raises(UsageError, match="is compressed"):
        npl.load("packed.ckpt")


@pytest.mark.slow
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_that_are_not_finite_are_refused(value):
    checkpoint = checkpoint_format.read(CHECKPOINT)
    checkpoint["state_dict"]["latents"][0, 0] = value
    torch.save(checkpoint, "diverged.ckpt")
    with pytest.raises(UsageError, match="NaN or infinite values, in latents"):
        npl.load("diverged.ckpt")


@pytest.mark.slow
def test_damaged_entries_are_named():
    units = dict.fromkeys(["x_shift", "x_scale", "y_shift", "y_scale"], [torch.nan])
    for changes in [{"model": "CNP"}, {"data": {"class_path": 1}}, {"units": units}, {"units": {"x": 1}}]:
        with pytest.raises(UsageError, match="damaged"):
            npl.load(altered(**changes))


def test_the_folder_of_an_unfinished_run_is_refused_and_its_file_is_not(cli, refusal):
    stopped = THIRD_RELEASE / "table_stopped"
    assert "not finished: it is at step" in refusal("export", "--ckpt_path", stopped, "--out=early.ckpt")
    with pytest.warns(FileWarning, match="not finished"):
        assert npl.load(stopped).units
    cli("export", "--ckpt_path", stopped / "last.ckpt", "--out=early.ckpt")
    in_refit = shutil.copytree(THIRD_RELEASE / "table", "run", ignore=shutil.ignore_patterns("final.*", "result.*"))
    with pytest.raises(UsageError, match="not finished: it has yet to train on the rows.*best.ckpt"):
        npl.predict(THIRD_RELEASE / "plants.csv", x="day", y="height", task="plant", grid=3, model=in_refit)


def test_an_export_keeps_whole_numbers_and_float64_exactly(cli):
    checkpoint = checkpoint_of(PooledNP(max_inputs=4))
    checkpoint["state_dict"]["known.count"] += 2**40 + 1
    checkpoint["state_dict"]["spread"] = torch.tensor([0.1], dtype=torch.float64)
    torch.save(checkpoint, "whole.ckpt")
    cli("export", "--ckpt_path=whole.ckpt", "--out=exported.ckpt")
    exported = checkpoint_format.read("exported.ckpt")["state_dict"]
    torch.testing.assert_close(exported, checkpoint["state_dict"], atol=0, rtol=0)


def test_lightnings_loader_takes_strict_and_new_arguments():
    saved = npl.load(CHECKPOINT)
    deeper = saved.hparams.num_layers + 1
    with pytest.raises(UsageError, match="absent in the checkpoint"):
        ISANP.load_from_checkpoint(CHECKPOINT, num_layers=deeper)
    model = ISANP.load_from_checkpoint(CHECKPOINT, strict=False, num_layers=deeper)
    assert model.hparams.num_layers == deeper and torch.equal(model.latents, saved.latents)


def test_a_newer_format_asks_for_an_upgrade(refusal):
    assert "Upgrade" in refusal("test", "--ckpt_path", altered(format_version=99))


@pytest.mark.slow
def test_missing_truncated_and_foreign_checkpoints(refusal):
    assert "no checkpoint at absent.ckpt" in refusal("test", "--ckpt_path=absent.ckpt")
    for keep in (0, 100, 9000):
        Path("cut.ckpt").write_bytes(CHECKPOINT.read_bytes()[:keep])
        assert "truncated" in refusal("test", "--ckpt_path=cut.ckpt")
    torch.save({"state_dict": {}}, "foreign.ckpt")
    assert "another program" in refusal("test", "--ckpt_path=foreign.ckpt")


@pytest.mark.slow
def test_a_checkpoint_of_other_dimensions(refusal):
    assert "dim_x=1" in refusal("test", "--ckpt_path", CHECKPOINT, "--data=DigitsDataModule")
    assert "other dimensions" in refusal("test", "--ckpt_path", CHECKPOINT, "--model.width=32")


def test_exported_weights_predict_the_same(cli, refusal):
    cli("export", "--ckpt_path", CHECKPOINT, "--out=small.ckpt")
    torch.testing.assert_close(npl.load("small.ckpt").state_dict(), npl.load(CHECKPOINT).state_dict(), atol=0, rtol=0)
    assert Path("small.ckpt").stat().st_size < CHECKPOINT.stat().st_size / 3
    assert "exists already" in refusal("export", "--ckpt_path", CHECKPOINT, "--out=small.ckpt")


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
