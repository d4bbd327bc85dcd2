"""Expected improvement with and without the noise in its std: `python -m benchmarks.noiseless_search`.

These are the functions, first points and search of `np-lightning bo` on RBF draws, and repeats are allowed.
"""

import argparse

import torch

from np_lightning import load
from np_lightning.evaluation.bayesopt import draw_objectives, model_surrogate, optimise
from np_lightning.mixture import covariance_of


def noiseless_surrogate(model):
    @torch.inference_mode()
    def predict(xc, yc, candidates):
        parts = []
        for x, y in zip(xc.split(4), yc.split(4), strict=True):
            prediction = model.condition(x, y)(candidates.expand(len(x), -1, -1))
            parts.append((prediction.mean[..., 0], covariance_of(prediction, noise=False, block=1).flatten(1).sqrt()))
        return tuple(map(torch.cat, zip(*parts, strict=True)))

    return predict


def report(name, values, visited):
    regret = values.gather(1, visited).cummin(dim=1).values - values.amin(dim=1, keepdim=True)
    steps = visited.shape[1] - 1
    cells = [f"{regret[:, n].mean():.4f} ± {regret[:, n].std() / len(values) ** 0.5:.4f}" for n in (steps // 2, steps)]
    distinct = sum(len(each.unique()) for each in visited) / len(visited)
    print(f"{name}: regret {cells[0]} halfway and {cells[1]} at the end, {distinct:.0f} distinct points", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=20)
    parser.add_argument("--steps", type=int, default=50)
    options, joint = parser.parse_args(), load("gp-1d-joint")
    values, picks = draw_objectives("rbf", options.functions, seed=0)
    report("Random search", values, picks[:, : options.steps + 1])
    for name, surrogate in {
        "gp-1d": model_surrogate(load("gp-1d")),
        "gp-1d-joint, with the noise": model_surrogate(joint),
        "gp-1d-joint, without it": noiseless_surrogate(joint),
    }.items():
        report(name, values, optimise(surrogate, values, picks[:, 0], options.steps))
