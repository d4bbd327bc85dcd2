"""Process-wide settings that speed up work on a CPU."""

import ctypes
import platform

import numpy as np
import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def tune_cpu() -> None:
    """Call it before any parallel tensor operation, since threads inherit the treatment of denormals."""
    # Sharp attention weights and the Adam moments of dead units underflow, and Intel cores are very slow at that.
    np.finfo(np.float32), np.finfo(np.float64)  # or numpy 1 warns, when it first looks, that subnormals are gone
    torch.set_flush_denormal(True)
    # Stop glibc from handing a step's activations back to the kernel, only to fault them in on the next.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(M_TRIM_THRESHOLD, 1 << 30)
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
