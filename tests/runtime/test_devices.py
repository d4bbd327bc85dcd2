import contextlib
import io
import os
import sys
from pathlib import Path

import pytest
import torch

from np_lightning.runtime import devices
from np_lightning.runtime.cores import allowed_cores
from np_lightning.runtime.devices import CPU, hide_unusable_gpu, why_no_gpu_is_used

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


def test_a_containers_quota_limits_the_cores(monkeypatch):
    quota, exists = Path("cpu.max"), os.path.exists
    quota.write_text("300000 100000")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/sys/fs/cgroup/cpu.max" or exists(path))
    monkeypatch.setattr("joblib.externals.loky.backend.context.open", lambda path: quota.open(), raising=False)
    assert allowed_cores() == 3
