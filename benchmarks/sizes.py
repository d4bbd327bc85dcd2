"""Time and memory at large sizes, on one core: `python -m benchmarks.sizes {lattice,rows,curves} SIZE...`.

lattice  `gp-1d-lattice` conditions on a series of SIZE points, six to a unit, and is asked for as many more.
rows     `np-lightning predict` reads a file of SIZE rows with three inputs, and predicts at 1,000 points.
curves   It reads SIZE curves of 12 points, and predicts 20 points of each.

Memory is the process's peak so far, so give the sizes in rising order.
"""

import argparse
import contextlib
import io
import resource
import tempfile
import time

import numpy as np
import pandas as pd
import torch

import np_lightning
from np_lightning.cli import main
from np_lightning.runtime.cpu import tune_cpu


@torch.no_grad()
def lattice(size, rng):
    model = np_lightning.load("gp-1d-lattice")
    xc, xt = torch.from_numpy(rng.uniform(0, size / 6, (2, 1, size, 1)))
    started = time.process_time()
    mean = model.condition(xc, 0.5 * (3 * xc).sin())(xt).mean
    return time.process_time() - started, (mean - 0.5 * (3 * xt).sin()).square().mean().sqrt()


def predicted(table, *options):
    table.to_csv("context.csv", index=False)
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        main(["predict", "--context=context.csv", "--out=out.csv", "--y=y", "--device=cpu", *options])
    return time.process_time() - started, pd.read_csv("out.csv")


def rows(size, rng):
    table = pd.DataFrame(rng.random((size, 3)), columns=list("abc"))
    truth = "sin(5 * a) + b * c"
    seconds, found = predicted(table.assign(y=table.eval(truth) + rng.normal(0, 0.1, size)), "--x=a,b,c", "--grid=10")
    return seconds, np.sqrt(np.mean(np.square(found.y_mean - found.eval(truth))))


def curves(size, rng):
    table = pd.DataFrame({"curve": np.repeat(np.arange(size), 12), "x": np.tile(np.linspace(0, 4, 12), size)})
    table["y"] = np.sin(table.x + table.curve) + rng.normal(0, 0.1, len(table))
    seconds, found = predicted(table, "--task=curve", "--x=x", "--grid=20")
    return seconds, np.sqrt(np.mean(np.square(found.y_mean - np.sin(found.x + found.curve))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["lattice", "rows", "curves"])
    parser.add_argument("sizes", type=int, nargs="+")
    options = parser.parse_args()
    tune_cpu()
    torch.set_num_threads(1)
    measure = {"lattice": lattice, "rows": rows, "curves": curves}[options.what]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        measure(20, np.random.default_rng(0))  # which imports what it needs
        print("| Size | Seconds | Peak GiB | RMSE |\n|---|---|---|---|")
        for size in options.sizes:
            seconds, error = measure(size, np.random.default_rng(0))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            print(f"| {size:,} | {seconds:.2f} | {peak:.2f} | {error:.3f} |", flush=True)
