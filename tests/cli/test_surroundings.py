"""Clusters, terminals and machines unlike the one that the tests run on."""

import gc
import io
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.utilities import rank_zero_only

from np_lightning.cli import main
from np_lightning.errors import UsageError
from np_lightning.models import CNP
from np_lightning.runtime.devices import CPU, why_no_gpu_is_used
from np_lightning.runtime.loading import loading_libraries
from np_lightning.settings.plan import make_plan
from np_lightning.settings.trainer import make_trainer
from np_lightning.training import threads
from tests.helpers import FIXTURES, QUICK, assert_same_weights, checkpoint_of, fit_args, record_of

pytestmark = pytest.mark.slow

HOOKS = ["--import", FIXTURES / "hooks.py", "--trainer.callbacks+=hooks.Saboteur"]


def test_slurms_variables_and_stray_checkpoints_change_nothing_on_one_device(cli, monkeypatch):
    cli(*fit_args("cnp_gp", 2, "plain"))
    stray = checkpoint_of("plain")
    stray["state_dict"] = {name: 2 * weight for name, weight in stray["state_dict"].items()}
    torch.save(stray, "hpc_ckpt_1.ckpt")
    os.environ.update(SLURM_NTASKS="4", SLURM_PROCID="2", SLURM_JOB_NAME="job", SLURM_JOB_ID="7")
    monkeypatch.setattr(rank_zero_only, "rank", 2)  # as Lightning would have read it on import

    assert "Record:" in cli(*fit_args("cnp_gp", 2, "slurm"))
    assert_same_weights("plain", "slurm")
    cli("test", "--ckpt_path=plain", "--out=tested/result.json", *QUICK)
    assert record_of("tested")["scores"] == record_of("plain")["scores"]


@pytest.mark.parametrize(
    ("job", "nodes", "expected"),
    [
        ({"NTASKS": 1}, 1, LightningEnvironment),
        ({"NTASKS": 1, "NTASKS_PER_NODE": 1}, 1, LightningEnvironment),
        ({"NTASKS": 4, "NTASKS_PER_NODE": 2, "NNODES": 2}, 2, SLURMEnvironment),
        ({"NTASKS": 1}, 2, "SLURM_NTASKS=1. Use srun with --nodes=2 --ntasks-per-node=2"),
        ({"NTASKS": 2, "NTASKS_PER_NODE": 1, "NNODES": 2}, 1, "SLURM_NTASKS_PER_NODE=1"),
        ({"NTASKS": 2}, 1, "--ntasks-per-node=2"),
    ],
)
def test_two_devices_in_a_slurm_job_get_two_processes_or_a_refusal(job, nodes, expected):
    os.environ.update({f"SLURM_{name}": str(value) for name, value in job.items()})
    os.environ.update(SLURM_JOB_NAME="job", SLURM_PROCID="0", SLURM_LOCALID="0", SLURM_NODEID="0")
    settings = {"trainer.devices": 2, "trainer.num_nodes": nodes, "trainer.accelerator": "cpu"}
    arguments = make_plan("cnp_gp", settings, None, None, None).trainer
    if isinstance(expected, str):
        with pytest.raises(UsageError, match=expected):
            make_trainer(arguments, [])
    else:
        trainer = make_trainer(arguments, [])
        assert type(trainer.strategy.cluster_environment) is expected and trainer.world_size == 2 * nodes


@pytest.mark.parametrize("name", ["SIGHUP", "SIGUSR1"])
def test_a_closed_terminal_and_a_schedulers_warning_save_the_run(monkeypatch, name):
    monkeypatch.setenv("SABOTAGE", f"{name}@2")
    previous = signal.signal(signal.Signals[name], signal.SIG_DFL)
    with pytest.raises(SystemExit, match=str(128 + signal.Signals[name])):
        main([str(arg) for arg in fit_args("cnp_gp", 4, "run", *HOOKS)])
    assert signal.signal(signal.Signals[name], previous) == signal.SIG_DFL
    assert checkpoint_of("run")["global_step"] == 2


def test_under_nohup_a_closed_terminal_stops_nothing(cli, monkeypatch):
    monkeypatch.setenv("SABOTAGE", "SIGHUP@2")
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    cli(*fit_args("cnp_gp", 4, "run", *HOOKS))
    signal.signal(signal.SIGHUP, previous)
    assert record_of("run")["run"]["steps"] == 4


def test_a_closed_pipe_only_silences_the_output(monkeypatch):
    for name in ("stdout", "stderr"):
        reading, writing = os.pipe()
        os.close(reading)
        monkeypatch.setattr(sys, name, os.fdopen(writing, "w"))
    main(fit_args("cnp_gp", 2))
    assert record_of("run")["run"]["steps"] == 2


def test_the_garbage_collector_runs_again_once_the_libraries_are_loaded(monkeypatch):
    monkeypatch.setattr(gc, "freeze", lambda: frozen.append(gc.isenabled()))
    frozen = []
    with loading_libraries():  # in a program that has torch already
        assert gc.isenabled()
    with monkeypatch.context() as patch, pytest.raises(ImportError):
        patch.delitem(sys.modules, "torch")
        with loading_libraries():
            raise ImportError
    assert gc.isenabled() and frozen == [False]


def test_no_character_ends_a_command(monkeypatch):
    shutil.copy(FIXTURES.parent.parent / "results/long/isanp_wheel_bandit.json", ".")
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    main(["report", "."])
    assert rb"\u03b4 = 0.7" in out.buffer.getvalue()


@pytest.mark.parametrize(
    ("found", "driver", "build", "expected"),
    [(True, True, "13.0", "ask for the CPU"), (False, True, None, "without CUDA"), (False, True, "13.0", "driver")],
)
def test_an_unused_gpu_is_explained(monkeypatch, found, driver, build, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: found)
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    monkeypatch.setattr(shutil, "which", lambda name: driver)
    monkeypatch.setattr(torch.version, "cuda", build)
    assert expected in why_no_gpu_is_used(CPU) and why_no_gpu_is_used(torch.device("cuda")) is None


@pytest.fixture
def old_driver(monkeypatch):
    """One card, which is counted as NVML counts it, and on which CUDA cannot start."""

    def start_cuda():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int("CUDA_VISIBLE_DEVICES" not in os.environ))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: torch.cuda.device_count() > 0)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start_cuda)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", start_cuda)
    monkeypatch.setattr("np_lightning.runtime.devices._cuda_failure", lambda *args: "the driver is too old")


@pytest.mark.parametrize("accelerator", ["auto", "cpu"])
def test_an_old_driver_leaves_training_and_testing_to_the_cpu(old_driver, cli, accelerator):
    printed = cli(*fit_args("cnp_gp", 1, "run", f"--trainer.accelerator={accelerator}", "--eval_batches=1"))
    assert "GPU is not used" in printed and "the driver is too old" in printed
    assert record_of("run")["hardware"]["device"] == "cpu" and "CUDA_VISIBLE_DEVICES" not in os.environ
    assert "val" in cli("validate", "--ckpt_path=run", "--eval_batches=1", f"--trainer.accelerator={accelerator}")


def test_an_old_driver_is_named_by_predict_and_when_the_gpu_is_asked_for(old_driver, refusal, capsys):
    Path("data.csv").write_text("x,y\n1,2\n2,4\n3,5\n")
    predict = ["predict", "--context=data.csv", "--x=x", "--y=y", "--grid=2", "--out=out.csv"]
    main(predict)
    assert "the driver is too old" in capsys.readouterr().err and Path("out.csv").exists()
    assert "the driver is too old" in refusal(*predict, "--device=cuda")
    assert "the driver is too old" in refusal(*fit_args("cnp_gp", 1, "run", "--trainer.accelerator=gpu"))


def test_an_old_driver_gives_a_suite_no_gpu(old_driver, cli):
    printed = cli("reproduce", "--models=cnp", "--tables=4", "--dry_run")
    assert "the driver is too old" in printed and "Running the laptop suite" in printed


def test_a_suite_plans_for_the_allowed_cores_or_for_shared_gpus(cli, monkeypatch):
    Path("suite.yaml").write_text("tasks: {gp: {model.width: 16}}\nmodels: {cnp: {}}")
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 5, 9}, raising=False)
    monkeypatch.setattr("np_lightning.suites.study.Study.seconds", lambda *args: 60.0)
    monkeypatch.setattr("np_lightning.runtime.devices._cuda_failure", lambda *args: "")
    for gpus, workers in [(0, 3), (2, 8)]:
        monkeypatch.setattr(torch.cuda, "device_count", lambda gpus=gpus: gpus)
        assert f"with {workers} at a time" in cli("reproduce", "--suite=suite.yaml", "--dry_run", "--jobs_per_gpu=4")


def test_a_run_gives_up_threads_while_they_slow_it_and_takes_them_back(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(threads, "SECONDS_BETWEEN_TRIALS", 0)
    torch.set_num_threads(8)
    callback, chosen = threads.YieldThreads(), []
    for free in (8, 3, 0, 8, 8, 8):
        monkeypatch.setattr(threads, "seconds_per_operation", lambda n, size, free=free: 30 if n > max(free, 1) else 1)
        callback.on_train_batch_start(None, CNP(width=8))
        chosen.append(torch.get_num_threads())
    assert chosen == [8, 2, 1, 1, 1, 8]
