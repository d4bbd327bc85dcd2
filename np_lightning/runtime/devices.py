"""Naming a device, and working around what it lacks."""

import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from np_lightning.errors import UsageError, require_positive

CPU = torch.device("cpu")
#: The environment variable that says why CUDA is hidden, to this process and to those that it starts.
WHY_HIDDEN = "NP_LIGHTNING_HIDDEN_GPU"
#: A driver that hangs would otherwise hang every command. Starting CUDA takes seconds.
PROBE_SECONDS = 120
#: Begins the probe's answer. Anything else that it prints is from a library or a site's own start-up code.
FAILED = "np-lightning probe failed: "
#: Prints an error only if every card fails. One that is merely full or taken may be free later.
TRY_CARDS = f"""
import sys, torch
for card in range(int(sys.argv[1])):
    try:
        torch.ones(1, device=f"cuda:{{card}}").add(1).item()
        sys.exit()
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0].partition(". ")[0]
    if "out of memory" in cause or "busy" in cause:
        sys.exit()
print({FAILED!r} + cause)
"""


@contextmanager
def using_device(device: str, threads: int | None) -> Iterator[str]:
    """``--device`` and ``--threads``, where there is no Trainer. The caller then gets its own threads back."""
    callers = torch.get_num_threads()
    try:
        yield choose_device(device, threads)
    finally:
        torch.set_num_threads(callers)


def automatic_device() -> str:
    """What "auto" means to every command. Apple's MPS lacks float64, and is used only when it is named."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def choose_device(device: str, threads: int | None) -> str:
    if threads is not None:
        require_positive(threads=threads)
        torch.set_num_threads(threads)
    if device != "cpu" and (reason := hide_unusable_gpu()):
        if device.startswith("cuda"):
            raise UsageError(f"The GPU cannot be used: {reason}.")
        warnings.warn(f"This machine's GPU is not used: {reason}.", stacklevel=2)
    if device == "auto":
        return automatic_device()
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


def hide_unusable_gpu() -> str | None:
    """Hide CUDA if torch cannot compute on any card, and return why. Call it before anything else uses CUDA.

    Torch counts a card as available even if its driver is too old, or if this build has no kernels for it.
    """
    cards = torch.cuda.device_count() if torch.version.cuda and not torch.cuda.is_initialized() else 0
    if cards and (cause := _cuda_failure(cards, os.environ.get("CUDA_VISIBLE_DEVICES"))):
        os.environ.update({"CUDA_VISIBLE_DEVICES": "", WHY_HIDDEN: _explained(cause)})
    return os.environ.get(WHY_HIDDEN)


@cache
def _cuda_failure(cards: int, visible: str | None) -> str:
    """In a process of its own: once CUDA has started in this one, it holds memory and can no longer be hidden."""
    printed = _output_of(sys.executable, "-P", "-c", TRY_CARDS, str(cards))
    if printed is None:
        return f"no answer within {PROBE_SECONDS} seconds"
    return printed.partition(FAILED)[2].partition("\n")[0]


def _explained(cause: str) -> str:
    card, driver = "the GPU", "unknown"
    if shutil.which("nvidia-smi"):
        listed = _output_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
        if listed and ", " in listed:
            card, _, driver = listed.splitlines()[0].rpartition(", ")
    return (
        f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, fails on {card} with driver {driver} "
        f"({cause.rstrip('.')}). For a driver from 525 to 579, or a card older than Turing such as a V100, install "
        "the CUDA 12.6 build: pip install --force-reinstall torch torchvision --index-url "
        "https://download.pytorch.org/whl/cu126. A Blackwell card needs a CUDA 13 build and a driver of 580 or later"
    )


def _output_of(*command: str) -> str | None:
    """None if it has not ended in time."""
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", check=False, timeout=PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    return done.stdout.strip()


def why_no_gpu_is_used(device: torch.device) -> str | None:
    """For work on ``device``. None if that is a GPU, or if the machine shows no sign of one."""
    if device.type != "cpu":
        return None
    if WHY_HIDDEN in os.environ:
        return os.environ[WHY_HIDDEN]
    if torch.cuda.is_available():
        return "the settings ask for the CPU"
    if torch.mps.is_available():
        return "Apple's MPS needs --trainer.accelerator mps"
    if not shutil.which("nvidia-smi"):
        return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA. Install a CUDA build from https://pytorch.org"
    return (
        "CUDA finds no device. Check `nvidia-smi`, CUDA_VISIBLE_DEVICES, "
        f"and that the driver supports CUDA {torch.version.cuda}"
    )
