"""Time and peak memory of the largest jobs, one a process: `python -m benchmarks.memory JOB`."""

import argparse
import contextlib
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from np_lightning import load, predict
from np_lightning.batch import Batch
from np_lightning.data import ImageFolderDataModule
from np_lightning.models import ISANP
from np_lightning.suites.generated_images import smooth_image


def celeba64_step(recompute=False):
    """ISANP (128) on 100 images of 800 points, with the split that needs most memory."""
    model = ISANP(dim_x=2, dim_y=3, num_latents=128)
    model.configure_blocks(recompute=recompute)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    started = time.perf_counter()
    model.loss(Batch.split(torch.rand(100, 800, 2), torch.rand(100, 800, 3), num_context=3)).backward()
    optimizer.step()
    return time.perf_counter() - started


def celeba64_step_recomputed():
    return celeba64_step(recompute=True)


def image_cache():
    """Resize 200,000 files to 64 pixels, a 2.5 GB cache, and draw an epoch's worth of images from it."""
    with tempfile.TemporaryDirectory() as folder:
        for group in range(200):
            images = Path(folder, "images", str(group))
            images.mkdir(parents=True)
            smooth_image(group, (8, 8)).save(images / "0.bmp")
            for index in range(1, 1000):
                (images / f"{index}.bmp").hardlink_to(images / "0.bmp")
        started = time.perf_counter()
        data = ImageFolderDataModule(f"{folder}/images", size=64, cache_dir=folder)
        data.setup()
        for index in range(2000):
            data.batch("train", index)
        return time.perf_counter() - started


@torch.no_grad()
def local_isanp(size=1_000_000):
    """Condition on many points, then query as many."""
    x = torch.rand(1, size, 1) * 4 - 2
    model = load("gp-1d")
    started = time.perf_counter()
    predict = model.condition(x, x.sin())
    print(f"conditioning {time.perf_counter() - started:.1f} s")
    predict(x)
    return time.perf_counter() - started


def predict_rows(size=1_000_000):
    """`np-lightning predict` from 200 context rows."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, x in {"context.csv": np.linspace(0, 9, 200), "targets.csv": np.linspace(0, 9, size)}.items():
            pd.DataFrame({"x": x, "y": np.sin(x)}).to_csv(name)
        started = time.perf_counter()
        predict("context.csv", out="out.csv", targets="targets.csv", x=["x"], y=["y"])
        return time.perf_counter() - started


JOBS = {job.__name__: job for job in (celeba64_step, celeba64_step_recomputed, image_cache, local_isanp, predict_rows)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("size", type=int, nargs="*", help="Points or rows, for the last two jobs.")
    options = parser.parse_args()
    seconds = JOBS[options.job](*options.size)
    print(f"{seconds:.1f} s, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
