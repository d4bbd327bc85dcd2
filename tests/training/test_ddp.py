"""Two real CPU processes over gloo on the loopback interface."""

import signal
from pathlib import Path

import pytest

from np_lightning.data import GPDataModule
from np_lightning.models import MODELS
from tests.helpers import (
    FIXTURES,
    assert_same_weights,
    checkpoint_of,
    finish,
    fit_args,
    record_of,
    start,
    succeed,
    wait_for,
)

HOOKS = ["--import", FIXTURES / "hooks.py", "--trainer.callbacks+=hooks.Saboteur", "--trainer.callbacks+=hooks.TaskLog"]


def test_two_ranks_share_the_batch_stop_continue_and_score_like_one(cli, monkeypatch):
    command = fit_args("np_gp", 8, "broken", *HOOKS, "--trainer.devices=2", "--trainer.val_check_interval=3")
    with monkeypatch.context() as patch:
        patch.setenv("SABOTAGE", "wait@5")
        process = start(*command)
    wait_for(Path("waiting").exists, process)
    process.send_signal(signal.SIGTERM)  # to rank 0 alone, as a scheduler would
    Path("go on").touch()
    output = finish(process)
    assert process.returncode == 143 and "Traceback" not in output, output
    assert checkpoint_of("broken")["global_step"] == 5
    assert succeed(start(*command)).count("Log-likelihood per target") == 1

    shares = [Path(f"tasks{rank}.txt").read_text().splitlines() for rank in (0, 1)]
    for step, (first, second) in enumerate(zip(*shares, strict=True)):
        whole_batch = GPDataModule().batch("train", step).yc[:, 0, 0].tolist()
        assert sorted(map(float, f"{first} {second}".split())) == sorted(whole_batch)
    assert step == 7

    with monkeypatch.context() as patch:  # a Slurm job with one task, in which Lightning must start the second rank
        for name, value in {"NTASKS": "1", "NTASKS_PER_NODE": "1", "PROCID": "0", "JOB_NAME": "job"}.items():
            patch.setenv(f"SLURM_{name}", value)
        succeed(start(*command, "--run_dir=whole"))
    assert record_of("whole")["hardware"]["devices"] == 2
    assert_same_weights("broken", "whole")

    # Three batches do not divide between two ranks.
    cli("test", "--ckpt_path=broken", "--eval_batches=3", "--trainer.accelerator=cpu", "--out=one/result.json")
    for split, alone in record_of("one")["scores"].items():
        together = record_of("broken")["scores"][split]
        assert together["tasks"] == alone["tasks"] == 48
        assert together["log_likelihood"] == pytest.approx(alone["log_likelihood"], abs=1e-6)
    assert cli("compare", "broken", "one").count("0.000]") == 3  # each task's score is in the same place


def test_every_model_trains_on_two_ranks_and_data_is_prepared_once():
    output = succeed(start(script=FIXTURES / "ddp_families.py"))
    assert all(f"trained {cls.__name__}." in output for cls in MODELS)
    assert (output.count("prepared by rank 0"), output.count("prepared by rank 1")) == (len(MODELS), 0)
