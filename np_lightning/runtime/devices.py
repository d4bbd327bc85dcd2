"""Naming a device, and working around what it lacks."""

import shutil
from functools import cache

import torch

from np_lightning.errors import UsageError, require_positive

CPU = torch.device("cpu")


def choose_device(device: str, threads: int | None) -> str:
    """``--device`` and ``--threads``, where there is no Trainer."""
    if threads is not None:
        require_positive(threads=threads)
        torch.set_num_threads(threads)
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(1, device=device)
    except (AssertionError, RuntimeError) as error:
        raise UsageError(f"torch finds no device '{device}'. Use --device cpu.") from error
    return device


def float64_device(device: torch.device) -> torch.device:
    """Where a model on ``device`` does its float64 work: on the CPU if the device has none, like Apple's MPS."""
    return device if device.type in ("cpu", "cuda") or _has_float64(device) else CPU


@cache
def _has_float64(device: torch.device) -> bool:
    try:
        torch.empty(1, dtype=torch.float64, device=device)
    except TypeError:
        return False
    return True


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def why_no_gpu_is_used(device: torch.device) -> str | None:
    """For work on ``device``. None if that is a GPU, or if the machine shows no sign of one."""
    if device.type != "cpu":
        return None
    if torch.cuda.is_available() or torch.mps.is_available():
        return "the settings ask for the CPU"
    if not shutil.which("nvidia-smi"):
        return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA. Install a CUDA build from https://pytorch.org"
    return (
        "CUDA finds no device. Check `nvidia-smi`, CUDA_VISIBLE_DEVICES, "
        f"and that the driver supports CUDA {torch.version.cuda}"
    )
