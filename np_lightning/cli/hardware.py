"""``--device`` and ``--threads``, for the commands that have no Trainer."""

import torch

from np_lightning.errors import UsageError, require_positive


def choose_device(device: str, threads: int | None) -> str:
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
