"""Time and peak memory of the largest jobs, one a process: `python -m tests.benchmarks.memory JOB`."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import torch

from np_lightning.batch import Batch
from np_lightning.data import ImageFolderDataModule
from np_lightning.experiments.stand_ins import smooth_image
from np_lightning.models import ISANP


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


JOBS = {job.__name__: job for job in (celeba64_step, celeba64_step_recomputed, image_cache)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    seconds = JOBS[parser.parse_args().job]()
    print(f"{seconds:.1f} s, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
