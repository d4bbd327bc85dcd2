"""`gp-1d-stream` on long streams, on one core: `python -m benchmarks.stream`.

First, what one more point costs, in CPU time and in the bytes of all tensors that it allocates or that are kept. The
stream is one GP draw, whose first 1,000 points come one by one and the rest in thousands. Then the score on draws from
the training prior, as their contexts grow far beyond the 46 points of training.
"""

import argparse
import time

import numpy as np
import torch
from torch.profiler import profile

import np_lightning
from np_lightning.priors.gp import GPPrior
from np_lightning.runtime.cpu import tune_cpu

SIZES, ONE_BY_ONE, REPEATS = (100, 1_000_000), 1000, 200
SCORED_SIZES, SCORED_TASKS, SCORED_TARGETS = (10, 30, 100, 1000, 10_000), 32, 200
WAVES = 256


def rbf_draws(tasks, points, rng):
    """As sums of random waves, since a million points have no Cholesky factor. x and y are [tasks, points, 1]."""
    prior = GPPrior()
    lengthscale, std = (rng.uniform(*limits, (tasks, 1, 1)) for limits in (prior.lengthscale, prior.signal_std))
    speeds, phases = rng.normal(size=(tasks, 1, WAVES)) / lengthscale, rng.uniform(0, 2 * np.pi, (tasks, 1, WAVES))
    grid = np.linspace(-2, 2, 4001)
    curves = std[..., 0] * np.sqrt(2 / WAVES) * np.cos(speeds * grid[:, None] + phases).sum(axis=-1)
    x = rng.uniform(-2, 2, (tasks, points))
    y = np.stack([np.interp(at, grid, curve) for at, curve in zip(x, curves, strict=True)])
    return (torch.from_numpy(part).float()[..., None] for part in (x, y + rng.normal(0, prior.noise_std, y.shape)))


def streamed(model, x, y):
    predict, seen = model.condition(x[:, :1], y[:, :1]), 1
    while seen < x.shape[1]:
        new = slice(seen, seen + (1 if seen < ONE_BY_ONE else 1000))
        predict, seen = predict.update(x[:, new], y[:, new]), new.stop
    return predict


def cpu_seconds(function, *arguments):
    started = time.process_time()
    result = function(*arguments)
    return time.process_time() - started, result


def costs(model, rng):
    x, y = rbf_draws(1, max(SIZES) + 1, rng)
    point, xt = (x[:, -1:], y[:, -1:]), torch.linspace(-2, 2, 1000)[None, :, None]
    streams = [streamed(model, x[:, :size], y[:, :size]) for size in SIZES]
    # The sizes take turns, so a noisy machine slows them alike.
    times = np.median([[cpu_seconds(each.update, *point)[0] for each in streams] for _ in range(REPEATS)], axis=0)
    print("| Points | Update, ms | Allocated, kB | Kept, kB | Conditioning, ms | Mean differs by | Std differs by |")
    for size, stream, seconds in zip(SIZES, streams, times, strict=True):
        with profile(profile_memory=True) as profiled:
            updated = stream.update(*point)
        allocated = sum(max(event.self_cpu_memory_usage, 0) for event in profiled.events())
        kept = sum(part.untyped_storage().nbytes() for part in (updated.state.sums, *updated.state.tokens))
        everything = (torch.cat([part[:, :size], last], dim=1) for part, last in zip((x, y), point, strict=True))
        again, whole = cpu_seconds(model.condition, *everything)
        mean, std = ((getattr(updated(xt), name) - getattr(whole(xt), name)).abs().max() for name in ("mean", "stddev"))
        sizes = f"{allocated / 1e3:,.0f} | {kept / 1e3:,.0f}"
        print(f"| {size:,} | {1e3 * seconds:.1f} | {sizes} | {1e3 * again:,.0f} | {mean:.0e} | {std:.0e} |", flush=True)


def scores(model, rng):
    x, y = rbf_draws(SCORED_TASKS, max(SCORED_SIZES) + SCORED_TARGETS, rng)
    xt, yt = x[:, -SCORED_TARGETS:], y[:, -SCORED_TARGETS:]
    print("| Points | Log-likelihood | RMSE | In the 90% interval |")
    for size in SCORED_SIZES:
        prediction = model.condition(x[:, :size], y[:, :size])(xt)
        score, error = prediction.log_prob(yt).mean() / SCORED_TARGETS, (prediction.mean - yt).square().mean().sqrt()
        covered = ((prediction.cdf(yt) - 0.5).abs() <= 0.45).float().mean()
        print(f"| {size:,} | {score:.2f} | {error:.3f} | {covered:.0%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", nargs="?", default="gp-1d-stream", help="Other weights of StreamISANP.")
    model = np_lightning.load(parser.parse_args().model)
    tune_cpu()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    costs(model, np.random.default_rng(0))
    scores(model, np.random.default_rng(1))
