import errno
import os
import signal
from pathlib import Path

import pytest
import torch

import np_lightning
from tests.helpers import (
    FIXTURES,
    QUICK,
    assert_same_weights,
    board_of,
    checkpoint_of,
    finish,
    fit_args,
    record_of,
    start,
    wait_for,
)

pytestmark = pytest.mark.slow

HOOKS = ["--import", FIXTURES / "hooks.py", "--trainer.callbacks+=hooks.Saboteur"]
OFTEN = ["--trainer.log_every_n_steps=1", "--trainer.val_check_interval=4"]


def steps_of(run_dir, tag):
    return [event.step for event in board_of(run_dir).Scalars(tag)]


@pytest.mark.parametrize(
    ("number", "config", "workers"),
    [(signal.SIGTERM, "np_gp", 1), (signal.SIGINT, "bnp_gp", 0), (signal.SIGKILL, "anp_gp", 0)],
)
def test_a_signalled_process_continues_bit_for_bit(cli, refusal, monkeypatch, number, config, workers):
    def command(run_dir):
        return fit_args(config, 14, run_dir, *HOOKS, *OFTEN, "--checkpoint_seconds=0", "--model.num_samples=3")

    with monkeypatch.context() as patch:
        patch.setenv("SABOTAGE", "wait@7")
        process = start(*command("broken"), f"--data.num_workers={workers}")
    wait_for(Path("waiting").exists, process)
    message = refusal(*command("broken"))
    assert "Another process" in message and "--run_dir" in message
    os.killpg(process.pid, number)
    Path("go on").touch()
    output = finish(process)
    assert "Traceback" not in output
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    saved = 6 if number == signal.SIGKILL else 7
    assert checkpoint_of("broken")["global_step"] == saved

    assert f"Continuing from step {saved}" in cli(*command("broken"))
    cli(*command("whole"))
    assert_same_weights("broken", "whole")
    assert record_of("broken")["scores"] == record_of("whole")["scores"]
    assert steps_of("broken", "train/loss") == list(range(1, 15))
    validated = steps_of("broken", "val/log_likelihood")
    assert validated == [4, 8, 12, 14]


@pytest.mark.parametrize(
    ("stop_at", "said", "extra"),
    [
        (1, "saved at step 1", "--trainer.precision=bf16-mixed"),
        (3, "saved at step 3", "--trainer.accumulate_grad_batches=2"),
        (4, "saved at step 5", "--recipe.optimizer=muon"),
        (10, "in the test", "--recipe.optimizer=adam"),
    ],
)
def test_stops_at_the_first_a_validated_and_the_last_step(cli, refusal, monkeypatch, stop_at, said, extra):
    command = fit_args(
        "tnpa_wheel", 10, "broken", *HOOKS, *OFTEN, "--data.num_context=9", "--model.teacher_noise=0.1", extra
    )
    with monkeypatch.context() as patch:
        patch.setenv("SABOTAGE", f"SIGTERM@{stop_at}")
        assert said in refusal(*command)
    cli(*command)
    cli(*command, "--run_dir=whole")
    assert_same_weights("broken", "whole")
    assert record_of("broken")["run"]["steps"] == 10
    assert steps_of("broken", "val/log_likelihood") == steps_of("whole", "val/log_likelihood")


def test_steps_logged_after_the_last_save_are_not_repeated(cli, refusal, monkeypatch):
    command = fit_args("cnp_gp", 10, "run", *HOOKS, *OFTEN)
    for sabotage in ("SIGTERM@3", "nan@8"):
        monkeypatch.setenv("SABOTAGE", sabotage)
        refusal(*command)
    monkeypatch.delenv("SABOTAGE")
    assert "Continuing from step 3" in cli(*command)
    assert steps_of("run", "train/loss") == list(range(1, 11))


def test_a_non_finite_loss_names_its_step_and_keeps_the_last_good_checkpoint(refusal, monkeypatch):
    command = fit_args("isanp_gp", 20, "run", *HOOKS, "--trainer.log_every_n_steps=10")
    monkeypatch.setenv("SABOTAGE", "SIGTERM@3")
    refusal(*command)
    saved = Path("run/last.ckpt").read_bytes()
    monkeypatch.setenv("SABOTAGE", "nan@6")
    message = refusal(*command)
    assert "not finite at step 6" in message and "keeps step 3" in message
    assert Path("run/last.ckpt").read_bytes() == saved
    assert not Path("run/result.json").exists()


def test_a_full_disk_leaves_the_previous_checkpoint(refusal, monkeypatch):
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        if Path("run/last.ckpt").exists():
            write_bytes(path, content[:1000])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert "No space left" in refusal(*fit_args("cnp_gp", 5, "run", "--checkpoint_seconds=0"))
    assert checkpoint_of("run")["global_step"] == 1
    assert not list(Path("run").glob(".partial*"))


def test_a_finished_run_says_so_and_other_settings_are_refused(cli, refusal):
    command = fit_args("cnp_gp", 3)
    cli(*command)
    before = {file: file.read_bytes() for file in Path("run").rglob("[!.]*") if file.is_file()}
    assert "This run is finished" in cli(*command)
    assert "This run is finished" in cli("fit", "--config", "run/config.yaml")
    for change, key in [("--seed=1", "seed"), ("--recipe.lr=1e-3", "lr"), ("--trainer.max_steps=4", "max_steps")]:
        message = refusal(*command, change)
        assert key in message and "--overwrite" in message and "--run_dir" in message
    assert {file: file.read_bytes() for file in Path("run").rglob("[!.]*") if file.is_file()} == before
    cli(*command, "--seed=1", "--overwrite")
    assert record_of("run")["run"]["seed"] == 1


@pytest.mark.parametrize(("init", "keep_best"), [("run", False), ("run/best.ckpt", True)])
def test_a_run_that_overwrites_its_own_start_keeps_it_until_it_has_saved(cli, refusal, monkeypatch, init, keep_best):
    cli(*fit_args("cnp_gp", 1, "run", f"--keep_best={keep_best}"))
    before = np_lightning.load("run").state_dict()
    again = [
        "fit",
        "--config=tasks/gp.yaml",
        f"--init={init}",
        "--run_dir=run",
        "--trainer.max_steps=3",
        *HOOKS,
        *QUICK,
    ]
    monkeypatch.setenv("SABOTAGE", "nan@1")  # which, like a kill, ends it before any save
    assert "No step had been saved" in refusal(*again, "--overwrite")
    torch.testing.assert_close(np_lightning.load("run").state_dict(), before, atol=0, rtol=0)
    assert "no training state" in refusal(*again)

    monkeypatch.setenv("SABOTAGE", "SIGTERM@1")
    assert "again, without --overwrite, to continue" in refusal(*again, "--overwrite")
    assert [file.name for file in Path("run").glob("*.ckpt")] == ["last.ckpt"]
    assert "Continuing from step 1" in cli(*again)
