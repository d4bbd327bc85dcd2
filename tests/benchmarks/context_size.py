"""Score and query time beyond the trained context sizes: `python -m tests.benchmarks.context_size [MODEL ...]`."""

import argparse
import timeit
from functools import partial

import numpy as np
import torch

from np_lightning import load
from np_lightning.data.gp_prior import GPPrior
from np_lightning.distributions import IndependentNormal

SCORED_SIZES, TIMED_SIZES = (30, 100, 300, 1000), (100, 100_000)
TASKS, TARGETS, TIMED_TARGETS = 100, 50, 1000


def scores(models, size):
    """Mean log-likelihood per target on RBF draws: each model's, then the exact GP's."""
    rng, found = np.random.default_rng(size), []
    for _ in range(TASKS):
        gp, x = GPPrior().draw("rbf", 1, rng), torch.from_numpy(rng.uniform(-2, 2, (1, size + TARGETS, 1)))
        (xc, xt), (yc, yt) = (part.split([size, TARGETS], dim=1) for part in (x, gp.sample(x, rng)))
        mean, std = gp.latent_marginals(xc, yc, xt)
        exact = IndependentNormal(mean, (std.square() + gp.noise_std**2).sqrt(), None)
        predictions = [model.condition(xc, yc)(xt) for model in models] + [exact]
        found.append([each.log_prob(yt).item() / TARGETS for each in predictions])
    return np.mean(found, axis=0)


def query_milliseconds(model):
    """The median for each context size. The sizes take turns, so a noisy machine slows them alike."""
    xt, *contexts = (torch.rand(1, count, 1) * 4 - 2 for count in (TIMED_TARGETS, *TIMED_SIZES))
    queries = [partial(model.condition(xc, xc.sin()), xt) for xc in contexts]
    return 1e3 * np.median([[timeit.timeit(query, number=1) for query in queries] for _ in range(200)], axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["gp-1d", "isanp-gp"])
    names = parser.parse_args().models
    torch.set_grad_enabled(False)
    models = [load(name) for name in names]
    print(f"| Context points | {' | '.join(names)} | Exact GP |\n" + "|---" * (len(names) + 2) + "|")
    for size in SCORED_SIZES:
        print(f"| {size:,} | {' | '.join(f'{score:.2f}' for score in scores(models, size))} |", flush=True)
    for name, model in zip(names, models, strict=True):
        timed = zip(query_milliseconds(model), TIMED_SIZES, strict=True)
        times = ", ".join(f"{milliseconds:.1f} ms at {size:,}" for milliseconds, size in timed)
        print(f"{name}, a query of {TIMED_TARGETS:,} targets: {times} context points")
