"""A Conditional Neural Process of your own: check it, train it on GP regression, and predict with it."""

import torch
from torch import nn

import np_lightning
from np_lightning.batch import masked_mean
from np_lightning.distributions import IndependentNormal
from np_lightning.models import NeuralProcess
from np_lightning.nn.mlp import FullPrecisionMLP
from np_lightning.testing import check_model

STEPS = 1000


class DeepSet(NeuralProcess):
    def __init__(self, dim_x: int = 1, dim_y: int = 1, width: int = 64):
        super().__init__(dim_x, dim_y)
        self.encoder = FullPrecisionMLP(dim_x + dim_y, width, width, depth=3)
        self.decoder = FullPrecisionMLP(width + dim_x, width, 2 * dim_y, depth=3)

    def encode(self, xc, yc, mask):
        """[B, N, dx], [B, N, dy] and [B, N] -> [B, width]"""
        return masked_mean(self.encoder(torch.cat([xc, yc], dim=-1)), mask)

    def decode(self, state, xt, mask):
        """[B, width] and [B, M, dx] -> a distribution over [B, M, dy]"""
        features = torch.cat([state[:, None].expand(-1, xt.shape[1], -1), xt], dim=-1)
        mean, spread = self.decoder(features).chunk(2, dim=-1)
        return IndependentNormal(mean, 0.01 + nn.functional.softplus(spread), mask)


torch.manual_seed(0)
check_model(DeepSet)
settings = {"trainer.max_steps": STEPS, "eval_batches": 2}
run = np_lightning.fit("tasks/gp", settings, model=DeepSet(), run_dir="runs/deep_set")

xc, xt = torch.linspace(-1.5, 1.5, 10).view(1, -1, 1), torch.tensor([[[-1.0], [1.0]]])
with torch.no_grad():
    prediction = run.model.condition(xc, 0.5 * xc.sin())(xt)
print("mean", prediction.mean.flatten(), "std", prediction.stddev.flatten())
