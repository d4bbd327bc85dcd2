"""Expected improvement with and without the noise in its std: `python -m benchmarks.noiseless_search`.

These are the functions, first points and search of `np-lightning bo` on RBF draws, and repeats are allowed.
"""

import argparse

import torch

from np_lightning import load
from np_lightning.evaluation.bayesopt import minimise, model_surrogate
from np_lightning.evaluation.grid_search import GRID, GridSearches
from np_lightning.mixture import covariance_of


def noiseless_surrogate(model):
    def condition(xc, yc):
        def predict(xt):
            parts = []
            for x, y, candidates in zip(xc.split(4), yc.split(4), xt.split(4), strict=True):
                prediction = model.condition(x, y)(candidates)
                variance = covariance_of(prediction, noise=False, block=1)
                parts.append((prediction.mean.flatten(1), variance.flatten(1).sqrt()))
            return tuple(map(torch.cat, zip(*parts, strict=True)))

        return predict

    return condition


def report(name, searches, visited):
    regret, steps = searches.values(visited).cummin(dim=1).values - searches.minimum, visited.shape[1] - 1
    cells = [f"{regret[:, n].mean():.4f} ± {regret[:, n].std() / len(regret) ** 0.5:.4f}" for n in (steps // 2, steps)]
    distinct = sum(len(each.unique()) for each in visited) / len(visited)
    print(f"{name}: regret {cells[0]} halfway and {cells[1]} at the end, {distinct:.0f} distinct points", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=20)
    parser.add_argument("--steps", type=int, default=50)
    options, joint = parser.parse_args(), load("gp-1d-joint")
    torch.set_grad_enabled(False)
    searches = GridSearches.drawn("rbf", options.functions, seed=0)
    searches.repeats = True
    for name, surrogate in {
        "Random search": None,
        "gp-1d-joint, without the noise": noiseless_surrogate(joint),
        "gp-1d-joint, with it": model_surrogate(joint, len(GRID)),
        "gp-1d": model_surrogate(load("gp-1d"), len(GRID)),
    }.items():
        report(name, searches, minimise(surrogate, searches, options.steps))
