"""No command costs a user a file of theirs, or a run."""

import os
import shutil
import stat
import threading
from pathlib import Path

import openpyxl
import pytest
import torch
from filelock import SoftFileLock

import np_lightning
from np_lightning.cli import main
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.report.folder import MANIFEST
from np_lightning.storage import checkpoint_format, files, run_folder
from tests.helpers import FIRST_RELEASE, QUICK, fit_args

PREDICT = ["predict", "--context=data.csv", "--x=day", "--y=height", "--grid=3"]


def contents(folder="."):
    return {file: file.read_bytes() for file in Path(folder).rglob("[!.]*") if file.is_file()}


@pytest.fixture
def run():
    """A finished run of format 1, and a table."""
    shutil.copytree(FIRST_RELEASE, "run")
    Path("run/finished.json").rename("run/result.json")
    Path("data.csv").write_text("day,height\n1,2\n2,4\n3,5\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ([*PREDICT, "--model=run", "--out=run/last.ckpt"], "also uses"),
        ([*PREDICT, "--out=run/last.ckpt"], "is a checkpoint"),
        ([*PREDICT, "--out=weights.bin"], "is a checkpoint"),
        ([*PREDICT, "--out=link.csv"], "a run's own file"),
        ([*PREDICT, "--out=~/data.csv"], "also uses"),
        ([*PREDICT, "--out=out.csv", "--plot=run/predictions.png"], "a run's own file"),
        ([*PREDICT, "--out=run"], "needs a file"),
        (["test", "--ckpt_path=run", "--out=run/result.json", *QUICK], "a run's own file"),
        (["validate", "--ckpt_path=run", "--out=weights.bin", *QUICK], "is a checkpoint"),
        (["export", "--ckpt_path=run", "--out=run/best.ckpt"], "a run's own file"),
        (["bo", "--model=run", "--out=.", "--overwrite"], "bo.json"),
        (["scaling", "--configs=cnp_gp", "--out=."], "cnp_gp.json"),
    ],
)
def test_an_output_never_replaces_a_checkpoint_a_runs_file_or_an_input(run, refusal, monkeypatch, args, expected):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    shutil.copy("run/last.ckpt", "weights.bin")
    Path("link.csv").symlink_to("run/config.yaml")
    for name in ("bo.json", "cnp_gp.json"):
        Path(name).write_text("{}")
    before = contents()
    assert expected in refusal(*args)
    assert contents() == before


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
@pytest.mark.parametrize(
    "name", ["config.yaml", "result.json", "best.ckpt", "last.ckpt", "predictions.png", "events.out.tfevents.1.host"]
)
def test_fit_refuses_a_folder_with_someone_elses_files(refusal, name, flags):
    files.write_text(Path("mine", name), "run_dir: mine\n")
    assert name in refusal(*fit_args("cnp_gp", 1, "mine", *flags))
    assert contents("mine") == {Path("mine", name): b"run_dir: mine\n"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (fit_args("cnp_emnist", 1, "run", "--data.root=nowhere", "--data.download=false"), "EMNIST is not in"),
        (fit_args("cnp_gp", 1, "run", "--trainer.devices=2", "--data.batch_size=3"), "cannot share"),
        (fit_args("cnp_gp", 1, "run", "--data.batch_size=1e15"), "Memory ran out. Lower data.batch_size"),
        (fit_args("isanp_gp", 1, "run", "--model.num_latents=1e15"), "num_latents"),
    ],
)
def test_a_run_is_not_discarded_for_one_that_cannot_start(run, refusal, args, expected):
    before = contents()
    assert expected in refusal(*args, "--overwrite")
    assert contents() == before


@pytest.mark.slow
def test_overwrite_discards_the_run_and_nothing_beside_it(run, cli):
    cli(*fit_args("cnp_gp", 1, "run", "--overwrite"))
    assert "CNP" in Path("run/config.yaml").read_text() and Path("run/expected.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["report.md", "table4.tex", "figure3.png"])
def test_a_report_replaces_no_file_of_the_users(run, refusal, name):
    files.write_text(Path("paper", name), "# Results\n\n## Ours are the best\n")
    before = contents()
    assert name in refusal("report", "run", "--out=paper")
    assert contents() == before


@pytest.mark.slow
@pytest.mark.parametrize("with_manifest", [True, False], ids=["today's", "format 1"])
def test_a_report_replaces_an_earlier_one_until_it_is_edited(run, cli, refusal, with_manifest):
    cli("report", "run", "--out=paper")
    if not with_manifest:
        for name in (MANIFEST, "all_tables.tex", "figure3.pdf", "task_*"):  # which format 1 did not write
            for file in Path("paper").glob(name):
                file.unlink()
        tables = [b"## " + file.read_bytes() for file in Path("paper").glob("*.md") if file.stem != "report"]
        figure = b"## Figure 3\n\n![Figure 3](figure3.png)\n"
        Path("paper/report.md").write_bytes(b"\n".join([b"# Results\n", *tables, figure]))  # and nothing else
    record = Path("run/result.json")
    record.write_text(record.read_text().replace('"label": "', '"label": "New'))
    cli("report", "run", "--out=paper")
    assert "New" in Path("paper/table4.tex").read_text()
    Path("paper/table4.tex").write_text("my edits")
    assert "table4.tex" in refusal("report", "run", "--out=paper")


def test_a_workbook_is_replaced_only_if_it_has_one_sheet(run, cli, refusal):
    for _ in range(2):
        cli(*PREDICT, "--out=book.xlsx")
    book = openpyxl.load_workbook("book.xlsx")
    book.create_sheet("My notes")
    book.save("book.xlsx")
    before = contents()
    assert "is a workbook of 2 sheets" in refusal(*PREDICT, "--out=book.xlsx")
    assert contents() == before


def test_the_table_that_a_model_trained_on_is_never_replaced(run):
    checkpoint = checkpoint_format.read(FIRST_RELEASE.parent / "51e90e3/table")
    checkpoint[checkpoint_format.KEY]["data"]["init_args"]["path"] = str(Path("net.csv").resolve())
    torch.save(checkpoint, "net.ckpt")
    Path("net.csv").write_text("kept")
    for model in ("net.ckpt", np_lightning.load("net.ckpt")):
        with pytest.raises(UsageError, match="net.csv, which the model trained on"):
            np_lightning.predict("data.csv", model=model, grid=2, out="net.csv")
    assert Path("net.csv").read_text() == "kept"


def test_two_writers_of_one_file_each_leave_it_whole():
    target = Path("out.csv")
    with files.replacing(target) as partial, partial.open("w", buffering=1) as first:
        first.write("first\n")
        files.write_text(target, "second\n" * 3)
        first.write("first\n")
        assert target.read_text() == "second\n" * 3
    assert target.read_text() == "first\n" * 2 and list(Path().iterdir()) == [target]


def test_what_a_killed_writer_left_goes_after_a_day():
    abandoned, users = Path(f".partial-{'0a' * 16}.csv"), Path(".partial-notes")
    for file in (abandoned, users):
        file.touch()
        os.utime(file, (0, 0))
    files.write_text(Path("out.csv"), "new")
    assert users.exists() and not abandoned.exists()


def test_a_link_is_followed_and_a_mode_is_kept():
    files.write_text(Path("real/secret.csv"), "old")
    Path("real/secret.csv").chmod(0o600)
    Path("link.csv").symlink_to("real/secret.csv")
    files.write_text(Path("link.csv"), "new")
    assert Path("link.csv").is_symlink() and Path("real/secret.csv").read_text() == "new"
    assert stat.S_IMODE(Path("real/secret.csv").stat().st_mode) == 0o600


def test_a_pipe_and_standard_output_get_the_predictions_alone(run, capfd):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_text()), daemon=True)
    reader.start()
    main([*PREDICT, "--out=pipe"])
    reader.join(30)
    capfd.readouterr()
    main([*PREDICT, "--out=/dev/stdout"])
    assert Path("pipe").is_fifo() and received == [capfd.readouterr().out]
    assert len(received[0].splitlines()) == 4


def test_a_file_that_is_in_use_for_a_moment_is_still_replaced(monkeypatch):
    replace, refusals = Path.replace, [PermissionError()] * 2

    def busy_at_first(path, target):
        if refusals:
            raise refusals.pop()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", busy_at_first)
    files.write_text(Path("out.txt"), "new")
    assert Path("out.txt").read_text() == "new"


@pytest.mark.slow
@pytest.mark.parametrize(
    "args",
    [
        [*PREDICT, "--out={}/p.csv"],
        [*PREDICT, "--out=p.csv", "--plot={}/p.png"],
        ["test", "--ckpt_path=run", "--out={}/p.json"],
        ["export", "--ckpt_path=run", "--out={}/p.ckpt"],
        ["bo", "--model=run", "--out={}/p"],
        ["diagnose", "--model=run", "--out={}/p"],
        ["scaling", "--configs=cnp_gp", "--out={}/p"],
        ["fit", "--config=cnp_gp", "--run_dir={}/p"],
    ],
    ids=lambda args: f"{args[0]} {args[-1]}",
)
def test_an_unwritable_output_is_refused_before_the_work(run, refusal, monkeypatch, args):
    Path("locked").mkdir()
    access = os.access  # by which root may write anywhere
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "locked" and access(path, mode))
    for method in ("condition", "training_step" if args[0] == "fit" else "forward"):
        monkeypatch.setattr(NeuralProcess, method, lambda *args, **kwargs: pytest.fail("the work has begun"))
    for folder, expected in {"locked": "locked is read-only", "data.csv": "data.csv is a file"}.items():
        message = refusal(*(arg.format(folder) for arg in args))
        assert f"Cannot write {folder}/p" in message and expected in message


def test_a_read_only_file_is_never_replaced_or_discarded(run, refusal):
    Path("p.csv").write_text("kept")
    for name in ("p.csv", "run/last.ckpt"):
        Path(name).chmod(0o444)
    before = contents()
    assert "p.csv: it is read-only" in refusal(*PREDICT, "--out=p.csv")
    assert "last.ckpt: it is read-only" in refusal(*fit_args("cnp_gp", 1, "run", "--overwrite"))
    with pytest.raises(UsageError, match="read-only"):
        files.write_text(Path("p.csv"), "new")
    assert contents() == before


def test_a_marker_that_a_killed_run_left_in_place_of_a_lock_is_named(monkeypatch):
    monkeypatch.setattr(run_folder, "FileLock", SoftFileLock)  # filelock's fallback on a file system without locks
    files.write_text(marker := Path("run/.lock"), "1\nanother-host\n")
    with (
        pytest.raises(UsageError, match=r"run/\.lock behind.*only if no job"),
        run_folder.RunFolder(Path("run")).locked(),
    ):
        pass
    marker.unlink()
    with run_folder.RunFolder(Path("run")).locked():
        assert marker.exists()
