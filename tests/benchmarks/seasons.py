"""Forecasts one period ahead, of series with a trend: `python -m tests.benchmarks.seasons`.

A series is a line plus three random harmonics, with noise of a tenth of the cycle's std. The error is measured against
new noisy values, in units of the noise, so 1 is the best possible.
"""

import warnings

import numpy as np
import torch

from np_lightning.integrations.sklearn import NPRegressor
from tests.benchmarks.tables import single_task_gp

SERIES, NOISE = 30, 0.1


def series(period, count, rng):
    t, orders = np.arange(count + period, dtype=float), np.arange(1, 4)
    cycle = np.sin(2 * np.pi * t[:, None] * orders / period + rng.uniform(0, 7, 3)) @ (rng.uniform(0.5, 1, 3) / orders)
    return t[:, None], cycle / cycle.std() + rng.uniform(-5, 5) * t / count + rng.normal(0, NOISE, len(t))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    methods = [lambda x, y, xt, name=name: NPRegressor(name).fit(x, y).predict(xt) for name in ("kernel", "general")]
    methods.append(lambda *task: single_task_gp(*task)[0])
    print("| Period | Points | `kernel` | Its worst series | `general` | `SingleTaskGP` |\n" + "|---" * 6 + "|")
    for period, count in [(12, 36), (12, 72), (7, 112)]:
        tasks = [series(period, count, np.random.default_rng([period, count, seed])) for seed in range(SERIES)]
        errors = [
            [np.mean(np.square(f(x[:count], y[:count], x[count:]) - y[count:])) for x, y in tasks] for f in methods
        ]
        ours, *others = np.sqrt(np.mean(errors, axis=1)) / NOISE
        cells = [f"{value:.2f}" for value in (ours, np.sqrt(max(errors[0])) / NOISE, *others)]
        print(f"| {period} | {count} | {' | '.join(cells)} |", flush=True)
