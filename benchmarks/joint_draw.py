"""CPU time and memory of one joint draw after 30 context points: `python -m benchmarks.joint_draw`.

Each draw runs in a forked process, whose growth in resident memory is its cost. It needs Linux. TNP-ND and TNP-A are
untrained, which changes neither figure. A model stops before a size that its last one says would take over --seconds.
"""

import argparse
import multiprocessing
import resource
import time

import torch

from np_lightning import load
from np_lightning.models import TNPA, TNPND

SIZES, CONTEXT = (1_000, 10_000, 100_000), 30


def draw(model, size):
    xc, xt = (torch.rand(1, count, 1) * 4 - 2 for count in (CONTEXT, size))
    assert model.sample_functions(xc, xc.sin(), xt).isfinite().all()


def measure(model, size, results):
    draw(model, 10)  # which maps the libraries' code
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    draw(model, size)
    results.put((time.process_time() - started, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    limit, forking = parser.parse_args().seconds, multiprocessing.get_context("fork")
    torch.set_num_threads(1)
    # With each, how its time grows when the targets grow tenfold.
    for name, model, growth in (
        ("gp-1d-joint", load("gp-1d-joint"), 10),
        ("TNP-ND", TNPND(), 100),
        ("TNP-A", TNPA(), 100),
    ):
        for size in SIZES:
            process = forking.Process(target=measure, args=(model, size, results := forking.SimpleQueue()))
            process.start()
            process.join()
            if process.exitcode:
                print(f"{name}, {size:,} targets: failed")
                break
            seconds, megabytes = results.get()
            print(f"{name}, {size:,} targets: {seconds:.3f} s, {megabytes:,.0f} MiB", flush=True)
            if growth * seconds > limit:
                break
