"""Two real CPU processes over gloo on the loopback interface."""

import json
import math
import signal
from pathlib import Path

import pytest

from np_lightning import data
from np_lightning.data import GPDataModule
from np_lightning.models import MODELS
from np_lightning.settings import config_files
from np_lightning.suites.generated_images import write_celeba_layout, write_emnist_layout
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


@pytest.mark.slow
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


def packaged_tasks():
    """By name, a config and the settings that make it tiny, with its files written."""
    write_emnist_layout(Path("data"))
    write_celeba_layout(Path("data"))
    days = [f"2024-06-{day:02}" for day in range(1, 21)]
    rows = [f"{day},{east},{east**2 % 7},{(east * at) % 5}\n" for at, day in enumerate(days) for east in range(12)]
    Path("net.csv").write_text("date,lon,lat,tmax\n" + "".join(rows))
    folder, cnp = {"data.root": "data/celeba"}, {"model": "CNP", "model.width": 8}
    tasks = {name: (f"tasks/{name}.yaml", cnp) for name in config_files.packaged_names("tasks")}
    tasks["kernel"] = "kernel", {}
    tasks["images"] = "tasks/images.yaml", cnp | folder
    tasks["patches"] = {"data": "PatchDataModule"}, cnp | folder | {"data.picture_size": 96}
    tasks["damaged"] = "complete_photos", folder | {"data.size": 8, "data.picture_size": 32, "model.size": 8}
    tasks["holes"] = {"data": "EMNISTHolesDataModule"}, cnp
    tasks["history"] = {"data": "WheelHistoryDataModule"}, cnp
    tasks["table"] = "table", {"data.path": "net.csv", "data.task": "date", "data.x": "lon,lat", "data.y": "tmax"}
    brief = {"trainer.max_steps": 2, "eval_batches": 1, "data.batch_size": 2, "threads": 1}
    brief |= {"trainer.devices": 2, "trainer.accelerator": "cpu"}
    return {name: (config, settings | brief) for name, (config, settings) in tasks.items()}


@pytest.mark.slow
def test_every_model_and_every_task_trains_on_two_ranks_and_data_is_prepared_once():
    Path("tasks.json").write_text(json.dumps(tasks := packaged_tasks()))
    output = succeed(start(script=FIXTURES / "ddp_families.py"))
    records = [record_of(f"runs/{name}") for name in tasks]
    assert {(each["hardware"]["devices"], each["run"]["steps"]) for each in records} == {(2, 2)}
    assert all(math.isfinite(scores["log_likelihood"]) for each in records for scores in each["scores"].values())
    fitted = {each["settings"]["data.class_path"].rpartition(".")[2] for each in records}
    assert fitted == set(data.__all__) - {"TaskDataModule"} and Path("runs/table/final.ckpt").exists()
    assert all(f"trained {cls.__name__}." in output for cls in MODELS)
    assert (output.count("prepared by rank 0"), output.count("prepared by rank 1")) == (len(MODELS), 0)
