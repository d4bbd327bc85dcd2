"""A task with a second context set: few exact measurements of a curve, and many from a cheap sensor with a bias."""

import numpy as np
import torch

import np_lightning
from np_lightning.batch import Batch
from np_lightning.data import TaskDataModule
from np_lightning.models import CNP
from np_lightning.nn.mlp import FullPrecisionMLP

STEPS = 1500


class TwoSensors(TaskDataModule):
    dim_x = dim_y = 1

    def num_batches(self, stream):
        return 20

    def make_batch(self, stream, index, rng):
        tasks = self.batch_size if stream == "train" else 16
        x, x2 = rng.uniform(-2, 2, (2, tasks, 20, 1))
        speed, phase, bias = (rng.uniform(*limits, (tasks, 1, 1)) for limits in [(1, 2), (0, 2 * np.pi), (-1, 1)])
        y = np.sin(speed * x + phase) + rng.normal(0, 0.02, x.shape)
        y2 = np.sin(speed * x2 + phase) + bias + rng.normal(0, 0.1, x.shape)
        x, y, x2, y2 = map(torch.from_numpy, (x, y, x2, y2))
        return Batch.split(x, y, num_context=2).with_extras(x2=x2, y2=y2)


class TwoSetCNP(CNP):
    def __init__(self, dim_x: int = 1, dim_y: int = 1, **kwargs):
        super().__init__(dim_x=dim_x, dim_y=dim_y, **kwargs)
        self.second = FullPrecisionMLP(dim_x + dim_y, self.width, self.width, depth=3)

    def encode(self, xc, yc, mask, x2, y2):
        """The batch's extras arrive by their names."""
        first, other = super().encode(xc, yc, mask)
        return [first, other + self.second(torch.cat([x2, y2 - y2.mean(dim=1, keepdim=True)], dim=-1)).mean(dim=1)]


torch.manual_seed(0)
scores, settings = {}, {"trainer.max_steps": STEPS, "recipe.lr": 2e-3}
for model in (CNP(width=64), TwoSetCNP(width=64)):  # the first does not read the second set, and says so
    name = type(model).__name__
    run = np_lightning.fit({}, settings, model=model, data=TwoSensors(), run_dir=f"runs/two_sensors/{name}")
    scores[name] = round(run.record["scores"]["test"]["log_likelihood"], 2)
print(scores)

batch = TwoSensors().batch("val", 0)
with torch.no_grad():
    prediction = run.model.condition(batch.xc, batch.yc, x2=batch.extras["x2"], y2=batch.extras["y2"])(batch.xt)
print("RMSE", (prediction.mean - batch.yt).square().mean().sqrt().item())
