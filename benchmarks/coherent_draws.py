"""A picture of coherent draws: `python -m benchmarks.coherent_draws OUT.png`.

With `--pelts FILE --model RUN` it shows a model of the task predator_prey forecasting the hares and lynxes instead.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from np_lightning import load
from np_lightning.data import PredatorPreyDataModule
from np_lightning.priors.gp import GPPrior
from np_lightning.storage.figures import save_figure

DRAWS, CONTEXT_SIZES, FORECAST_FROM = 6, (5, 15), 60


def beside_the_exact_gp(model):
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    grid, rng = torch.linspace(-2, 2, 400).double()[None, :, None], np.random.default_rng(0)
    gp = GPPrior(lengthscale=(0.3, 0.3), signal_std=(0.7, 0.7)).draw("rbf", 1, rng)
    for row, size in zip(figure.subplots(2, 3, sharex=True, sharey=True), CONTEXT_SIZES, strict=True):
        xc = torch.from_numpy(rng.uniform(-2, 2, (1, size, 1)))
        yc = gp.sample(xc, rng)
        panels = {
            "gp-1d: each target by itself": load("gp-1d").condition(xc, yc)(grid).sample((2,)),
            "gp-1d-joint: all targets together": model.sample_functions(xc, yc, grid, DRAWS),
            "Exact GP, told its kernel": gp.posterior(xc, yc, grid).sample((DRAWS,)),
        }
        for axes, (title, draws) in zip(row, panels.items(), strict=True):
            axes.plot(grid.flatten(), draws.flatten(1).T, linewidth=0.8)
            axes.scatter(xc, yc, s=18, color="black", zorder=3)
            axes.set(title=title if size == CONTEXT_SIZES[0] else "", xlabel="x", ylabel="y")
            axes.label_outer()
    return figure


def hares_and_lynxes(model, path):
    figure, rows = Figure(figsize=(10, 5.5), layout="constrained"), torch.tensor(PredatorPreyDataModule(path).real)
    known = rows[rows[:, 0] <= FORECAST_FROM]
    xc, yc = known[None, :, :1].repeat(1, 2, 1), known[None, :, 1:].repeat(1, 2, 1)
    yc[0, : len(known), 1] = yc[0, len(known) :, 0] = torch.nan  # a point holds one species, as in training
    grid = torch.linspace(0, rows[-1, 0], 300).double()[None, :, None]
    prediction, draws = model.condition(xc, yc)(grid), model.sample_functions(xc, yc, grid, 3)
    low, high = prediction.icdf(0.05)[0], prediction.icdf(0.95)[0]
    for species, (axes, name) in enumerate(zip(figure.subplots(2, sharex=True), ("Hares", "Lynxes"), strict=True)):
        axes.fill_between(grid.flatten(), low[:, species], high[:, species], color="0.85", label="90% interval")
        axes.plot(grid.flatten(), draws[:, 0, :, species].T, linewidth=0.8)
        axes.scatter(known[:, 0], known[:, 1 + species], s=12, color="black", zorder=3, label="context")
        axes.scatter(*rows[len(known) :, [0, 1 + species]].T, s=18, marker="x", color="tab:red", label="held out")
        axes.set(ylabel=f"{name}, thousands", xlabel="Years from the first")
        axes.label_outer()
    axes.legend()
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="gp-1d-joint")
    parser.add_argument("--pelts")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = load(options.model)
    save_figure(hares_and_lynxes(model, options.pelts) if options.pelts else beside_the_exact_gp(model), options.out)
