"""Random streams: every draw is a function of a seed, a stream's name and an index."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def stream_rng(seed: int, stream: str, index: int = 0) -> np.random.Generator:
    # Data comes from numpy: torch's generator keeps 32 seed bits, so 100,000 batches would repeat some.
    return np.random.default_rng([seed, zlib.crc32(stream.encode()), index])


def seed_torch(seed: int, stream: str, index: int, device: torch.device) -> None:
    """Reset the global generator, from which models draw their latents and resamples."""
    value = int(stream_rng(seed, stream, index).integers(2**32))
    # Not torch.manual_seed, which records a stack trace for each backend that is idle.
    torch.default_generator.manual_seed(value)
    if device.type != "cpu":
        backend = torch.get_device_module(device)
        (backend.manual_seed if device.type == "mps" else backend.manual_seed_all)(value)


@contextmanager
def seeded(seed: int, stream: str, device: torch.device) -> Iterator[None]:
    """Repeatable draws, after which the caller's generator is where it was."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        seed_torch(seed, stream, 0, device)
        yield
