import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from np_lightning.runtime import devices
from np_lightning.runtime.cores import allowed_cores
from np_lightning.runtime.devices import CPU, hide_unusable_gpu, using_device, why_no_gpu_is_used
from np_lightning.settings.plan import make_plan
from np_lightning.settings.trainer import make_trainer

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver."
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be..."


@pytest.fixture
def cards(monkeypatch):
    """Cards that are counted as NVML counts them. Each is None, or the error that an operation on it raises."""
    found, ones = [], torch.ones

    def output_of(program, *arguments):
        if program == "nvidia-smi":
            return "Tesla V100-SXM2-16GB, 535.104.05"
        monkeypatch.setattr(sys, "argv", ["-c", arguments[-1]])
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
            print("Welcome to the cluster")  # as a sitecustomize.py may
            exec(arguments[-2], {})
        return printed.getvalue().strip()

    def ones_on_a_card(size, device):
        if error := found[torch.device(device).index]:
            raise RuntimeError(error)
        return ones(size)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0 if "CUDA_VISIBLE_DEVICES" in os.environ else len(found))
    monkeypatch.setattr(torch, "ones", ones_on_a_card)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(devices, "_output_of", output_of)
    devices._cuda_failure.cache_clear()
    yield found
    devices._cuda_failure.cache_clear()


@pytest.mark.parametrize(("error", "cause"), [(OLD_DRIVER, "too old (found version 12020)"), (NO_KERNELS, "no kernel")])
def test_a_gpu_that_cannot_compute_is_named_and_hidden(cards, error, cause):
    cards += [error, error]
    reason = hide_unusable_gpu()
    assert all(part in reason for part in (cause, "Tesla V100-SXM2-16GB", "driver 535.104.05", "CUDA 13.0", "cu126"))
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "" and "\n" not in reason
    assert hide_unusable_gpu() == why_no_gpu_is_used(CPU) == reason


@pytest.mark.parametrize("errors", [[], [None], [NO_KERNELS, None], ["CUDA error: out of memory"]])
def test_a_gpu_that_works_or_is_only_full_stays(cards, errors):
    cards += errors
    assert hide_unusable_gpu() is None and "CUDA_VISIBLE_DEVICES" not in os.environ


def test_a_gpu_that_never_answers_is_hidden(monkeypatch):
    def hangs(command, timeout, **options):
        raise subprocess.TimeoutExpired(command, timeout)

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_cuda_failure", devices._cuda_failure.__wrapped__)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", hangs)
    assert "no answer within 120 seconds" in hide_unusable_gpu()


def test_on_a_mac_training_and_the_other_commands_choose_the_same_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr("lightning.pytorch.accelerators.MPSAccelerator.is_available", lambda: True)
    trainer = make_trainer(make_plan("cnp_gp", {}, None, None, None).trainer, [])
    with using_device("auto", None) as device:
        assert trainer.strategy.root_device.type == device == "cpu"
    assert "--trainer.accelerator mps" in why_no_gpu_is_used(CPU)


def test_a_command_gives_the_caller_its_threads_back():
    with pytest.raises(KeyError), using_device("cpu", threads=2):
        assert torch.get_num_threads() == 2
        raise KeyError
    assert torch.get_num_threads() == 1


def test_a_containers_quota_limits_the_cores(monkeypatch):
    quota, exists = Path("cpu.max"), os.path.exists
    quota.write_text("300000 100000")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/sys/fs/cgroup/cpu.max" or exists(path))
    monkeypatch.setattr("joblib.externals.loky.backend.context.open", lambda path: quota.open(), raising=False)
    assert allowed_cores() == 3
