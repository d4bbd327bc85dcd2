"""A query's time after a small and a large context: `python -m benchmarks.context_size [MODEL ...]`."""

import argparse
import timeit
from functools import partial

import numpy as np
import torch

from np_lightning import load

TIMED_SIZES, TIMED_TARGETS = (100, 100_000), 1000


def query_milliseconds(model):
    """The median for each context size. The sizes take turns, so a noisy machine slows them alike."""
    xt, *contexts = (torch.rand(1, count, 1) * 4 - 2 for count in (TIMED_TARGETS, *TIMED_SIZES))
    queries = [partial(model.condition(xc, xc.sin()), xt) for xc in contexts]
    return 1e3 * np.median([[timeit.timeit(query, number=1) for query in queries] for _ in range(200)], axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["gp-1d", "gp-1d-lattice"])
    names = parser.parse_args().models
    torch.set_grad_enabled(False)
    for name in names:
        timed = zip(query_milliseconds(load(name)), TIMED_SIZES, strict=True)
        times = ", ".join(f"{milliseconds:.1f} ms at {size:,}" for milliseconds, size in timed)
        print(f"{name}, a query of {TIMED_TARGETS:,} targets: {times} context points")
