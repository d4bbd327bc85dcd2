"""`hurdle` beside `gaussian` on daily rain: `python -m benchmarks.rain noaa_daily.csv.gz`.

The file has a row for each date and station, with `lon`, `lat` and `precip` in inches. A task is one day: some stations
are the context, and the others the targets. The last year is the test, and all earlier ones train.
"""

import argparse
import time

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import Trainer, seed_everything

from np_lightning.batch import Batch
from np_lightning.data import TaskDataModule
from np_lightning.evaluation.diagnostics import Diagnostics
from np_lightning.models import LocalISANP
from np_lightning.optim.recipe import Recipe
from tests.helpers import SILENT

#: Gauges read in hundredths of an inch, so a day with less than half of one is dry.
DRY = 0.005
TRAINING_TARGETS = 24


class Rain(TaskDataModule):
    dim_x, dim_y = 2, 1
    has_gaps = True

    def __init__(self, path: str):
        super().__init__()
        table = pd.read_csv(path, parse_dates=["date"])
        days = table.pivot(index="date", columns="station", values="precip")
        places = table.groupby("station")[["lon", "lat"]].first().loc[days.columns].to_numpy()
        self.places = 4 * (places - places.min(axis=0)) / np.ptp(places, axis=0) - 2
        is_test = days.index.year == days.index.year.max()
        self.days = {"train": days[~is_test].to_numpy(), "test": days[is_test].to_numpy()}

    def num_batches(self, stream):
        return len(self.days["test"]) // 16

    def make_batch(self, stream, index, rng):
        days, num_context = self.days[stream], int(rng.integers(10, 60))
        chosen = rng.integers(len(days), size=16) if stream == "train" else 16 * index + np.arange(16)
        stations = rng.permuted(np.tile(np.arange(len(self.places)), (16, 1)), axis=1)
        if stream == "train":
            stations = stations[:, : num_context + TRAINING_TARGETS]
        x, y = self.places[stations], days[chosen[:, None], stations, None]
        return Batch.split(torch.from_numpy(x), torch.from_numpy(y), num_context)


@torch.no_grad()
def scores_of(model, data):
    columns = []
    for index in range(data.num_batches("test")):
        batch = data.batch("test", index)
        prediction, y = model(batch), batch.yt
        parts = [y, prediction.cdf(torch.full_like(y, DRY)), prediction.cdf(torch.full_like(y, -DRY))]
        columns.append(torch.stack(parts)[:, batch.observed()])
    y, dry, negative = torch.cat(columns, dim=1)
    is_dry = (y < DRY).float()
    return {
        "CRPS": Diagnostics(model, data, data.num_batches("test")).calibration()["model"]["crps"],
        "dry, observed": is_dry.mean().item(),
        "dry or below, predicted": dry.mean().item(),
        "negative, predicted": negative.mean().item(),
        "Brier score of dry": (dry - is_dry).square().mean().item(),
        "readings": len(y),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--steps", type=int, default=2000)
    args = parser.parse_args()
    torch.set_num_threads(1)
    data, found = Rain(args.path), {}
    for likelihood in ("gaussian", "hurdle"):
        seed_everything(0, verbose=False)
        # Without the floor, of one step of a gauge, a Gaussian's std would shrink without limit on dry days.
        model = LocalISANP(2, 1, width=48, feedforward=64, num_layers=2, std_floor=0.01, likelihood=likelihood)
        model.recipe = Recipe("muon", lr=3e-3, warmup_steps=50, muon_momentum=0.9, others_lr_factor=3)
        started = time.process_time()
        trainer = Trainer(accelerator="cpu", max_steps=args.steps, limit_val_batches=0, gradient_clip_val=1, **SILENT)
        trainer.fit(model, data)
        found[likelihood] = {"CPU seconds": time.process_time() - started} | scores_of(model.eval(), data)
        print(likelihood, found[likelihood], flush=True)
    print(pd.DataFrame(found).round(4))


if __name__ == "__main__":
    main()
